#pragma once

// The messages between a `Runtime` and its worker: a JSON header, and the tensors that go with it.

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "ir/tensor.h"

namespace equigraph {

struct Message {
  nlohmann::json header;
  std::vector<Tensor> tensors{};
};

/// False if the other side is gone.
bool send_message(int socket, const Message& message);

/// Nothing if the other side is gone.
std::optional<Message> receive_message(int socket);

}  // namespace equigraph
