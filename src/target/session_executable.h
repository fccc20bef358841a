#pragma once

#include "target/target.h"

namespace equigraph {

/// A model that ONNX Runtime runs.
class SessionExecutable : public Executable {
 public:
  SessionExecutable(Session session, const Feed& feed) : session_(std::move(session)) { session_.bind(feed); }

  Outputs run() override { return session_.run(); }
  Micros time(int runs) override { return session_.time(runs); }

 private:
  Session session_;
};

}  // namespace equigraph
