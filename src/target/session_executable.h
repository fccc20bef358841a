#pragma once

#include "target/target.h"

namespace equigraph {

/// A model that ONNX Runtime runs, on the feed in one slot of its session.
class SessionExecutable : public Executable {
 public:
  SessionExecutable(std::shared_ptr<Session> session, int slot) : session_(std::move(session)), slot_(slot) {}

  /// Binds each feed to a slot of its own.
  static std::vector<std::unique_ptr<Executable>> for_each(const std::shared_ptr<Session>& session,
                                                           std::span<const Feed> feeds) {
    std::vector<std::unique_ptr<Executable>> loaded;
    for (int slot = 0; slot < std::ssize(feeds); ++slot) {
      session->bind(feeds[slot], slot);
      loaded.push_back(std::make_unique<SessionExecutable>(session, slot));
    }
    return loaded;
  }

  Outputs run() override { return session_->run(slot_); }
  Micros time(int runs) override { return session_->time(runs, slot_); }
  std::optional<int> nodes_on_cpu() override {
    const auto placement = session_->placement();
    return placement ? std::optional(placement->left_to_cpu) : std::nullopt;
  }

 private:
  std::shared_ptr<Session> session_;
  int slot_;
};

}  // namespace equigraph
