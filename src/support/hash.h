#pragma once

#include <cstdint>
#include <string_view>

namespace equigraph {

/// A 64-bit FNV-1a digest. It is the same on every platform and release, because caches store it.
class Hash {
 public:
  Hash& add(std::string_view bytes) {
    for (const char byte : bytes) state_ = (state_ ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    return add(bytes.size());
  }
  Hash& add(std::uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) state_ = (state_ ^ ((number >> shift) & 0xff)) * 0x100000001b3;
    return *this;
  }
  std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0xcbf29ce484222325;
};

}  // namespace equigraph
