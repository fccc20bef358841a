#pragma once

#include "target/target.h"

namespace equigraph {

/// A model that ONNX Runtime runs, on the feed in one slot of its session.
class SessionExecutable : public Executable {
 public:
  SessionExecutable(std::shared_ptr<Session> session, const Feed& feed, int slot = 0)
      : session_(std::move(session)), slot_(slot) {
    session_->bind(feed, slot_);
  }

  /// One for each feed.
  static std::vector<std::unique_ptr<Executable>> for_each(const std::shared_ptr<Session>& session,
                                                           std::span<const Feed> feeds) {
    std::vector<std::unique_ptr<Executable>> loaded;
    for (const Feed& feed : feeds)
      loaded.push_back(std::make_unique<SessionExecutable>(session, feed, static_cast<int>(loaded.size())));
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
