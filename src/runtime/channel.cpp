#include "runtime/channel.h"

#include <sys/socket.h>

#include <cerrno>

namespace equigraph {
namespace {

/// Calls `transfer(done)` until `size` bytes have moved.
template <class Transfer>
bool transfer_all(std::size_t size, Transfer transfer) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = transfer(done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

bool send_bytes(int socket, const char* bytes, std::size_t size) {
  return transfer_all(size, [&](std::size_t done) { return send(socket, bytes + done, size - done, MSG_NOSIGNAL); });
}

bool receive_bytes(int socket, char* bytes, std::size_t size) {
  return transfer_all(size, [&](std::size_t done) { return recv(socket, bytes + done, size - done, 0); });
}

bool send_block(int socket, std::string_view block) {
  const std::uint64_t size = block.size();
  return send_bytes(socket, reinterpret_cast<const char*>(&size), sizeof size) &&
         send_bytes(socket, block.data(), block.size());
}

std::optional<std::string> receive_block(int socket) {
  std::uint64_t size = 0;
  if (!receive_bytes(socket, reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
  std::string block(size, '\0');
  return receive_bytes(socket, block.data(), size) ? std::optional(std::move(block)) : std::nullopt;
}

}  // namespace

// CBOR, because names from a model need not be valid UTF-8.
bool send_message(int socket, const Message& message) {
  nlohmann::json types = nlohmann::json::array();
  for (const Tensor& tensor : message.tensors) types.push_back({tensor.dtype(), tensor.dims()});
  std::string head;
  nlohmann::json::to_cbor(nlohmann::json::array({message.header, types}), head);
  return send_block(socket, head) &&
         std::ranges::all_of(message.tensors, [&](const Tensor& tensor) { return send_block(socket, tensor.bytes()); });
}

std::optional<Message> receive_message(int socket) {
  const auto block = receive_block(socket);
  if (!block) return std::nullopt;
  nlohmann::json head = nlohmann::json::from_cbor(*block);
  Message message;
  message.header = std::move(head[0]);
  for (const auto& type : head[1]) {
    auto bytes = receive_block(socket);
    if (!bytes) return std::nullopt;
    message.tensors.emplace_back(type[0].get<DataType>(), type[1].get<Ints>(), SharedBytes::own(std::move(*bytes)));
  }
  return message;
}

}  // namespace equigraph
