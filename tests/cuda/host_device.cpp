#include "cuda/host_device.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "cuda/library_calls.h"

namespace equigraph::testing {
namespace {

using namespace cuda;
using testing::execute;

/// A team without threads. Its lanes run in turn, again and again, and each round settles one more `combine`.
struct Team {
  struct Shared {
    std::vector<long double> settled;
    std::optional<long double> pending;
  };
  static constexpr int size = 3;
  int lane;
  Shared& shared;
  mutable std::size_t calls = 0;

  template <class T, class Function>
  T combine(T value, Function function) const {
    const std::size_t call = calls++;
    if (call == shared.settled.size())
      shared.pending = shared.pending ? function(static_cast<T>(*shared.pending), value) : value;
    return call < shared.settled.size() ? static_cast<T>(shared.settled[call]) : value;
  }
};

template <class Record>
void run_own(const Record& record, const Addresses& x) {
  if constexpr (requires { record.count; }) {
    insist(record.count > 0, "a grid has at least one block");
    for (Index i = 0; i < record.count; ++i) compute(record, x, i);
  } else {
    insist(record.rows > 0, "a grid has at least one block");
    for (Index row = 0; row < record.rows; ++row) {
      for (Team::Shared shared;; shared.settled.push_back(*std::exchange(shared.pending, std::nullopt))) {
        for (int lane = 0; lane < Team::size; ++lane) compute(record, x, row, Team{lane, shared});
        if (!shared.pending) break;
      }
    }
  }
}

void execute(const OwnKernel& kernel, const Addresses& x) {
  std::visit([&](const auto& record) { run_own(record, x); }, kernel);
}

class HostProgram : public Program {
 public:
  // Memory starts as NaNs, so that reading what nothing wrote shows.
  explicit HostProgram(const Image& image)
      : memory_(image.bytes / sizeof(WidestUnit) + 1, {{UINT64_MAX, UINT64_MAX}}), launches_(image.launches) {
    for (const auto& [offset, tensor] : image.contents) std::ranges::copy(tensor.bytes(), bytes() + offset);
  }

  void run() override {
    for (const Launch& launch : launches_) {
      for (const std::int64_t offset : launch.operands)
        insist(offset == absent || offset % alignment == 0, "alignment");
      std::visit([&](const auto& work) { execute(work, launch.addresses(bytes())); }, launch.work);
    }
  }
  std::string read(std::int64_t offset, std::int64_t count) override {
    return {bytes() + offset, bytes() + offset + count};
  }
  Micros latency(int /*runs*/) override { return cost(); }
  Micros cost() override { throw CannotRun("the host interpreter yields no time"); }

 private:
  char* bytes() { return reinterpret_cast<char*>(memory_.data()); }

  std::vector<WidestUnit> memory_;
  std::vector<Launch> launches_;
};

}  // namespace

std::unique_ptr<Program> HostDevice::load(const Image& image, Mode /*mode*/) {
  return std::make_unique<HostProgram>(image);
}

}  // namespace equigraph::testing
