#pragma once

#include <stdexcept>

namespace equigraph {

/// The base of everything that Equigraph throws at its callers.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A model, rule file or option is at fault. The message names the cause. Nothing was written.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The device or ONNX Runtime failed. Nothing was written.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The result does not meet `require_check` or `min_speedup`. No model was written.
class RequirementNotMet : public Error {
 public:
  using Error::Error;
};

/// `interrupt()` was called. Nothing was written.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

/// Makes the running call throw `Interrupted` soon. Safe to call from a signal handler.
void interrupt() noexcept;

}  // namespace equigraph
