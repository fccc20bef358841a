// Groups the rows of a view so that no part has more parts than can be laid out and read at once.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "render/labels.h"
#include "render/view.h"
#include "support/hash.h"

namespace equigraph::view {
namespace {

using Parts = std::vector<Part>;
using Kind = Part::Kind;

constexpr int readable_rows = 32;  ///< So few rows need no grouping.
constexpr int least_rows = 4;      ///< Of a group.
constexpr int most_parts = 80;     ///< Of a group.

Part bundle(Kind kind, std::span<Part> parts, std::string label = "", int count = 1) {
  return {kind,
          parts.front().begin,
          parts.back().end,
          std::move(label),
          count,
          {std::move_iterator(parts.begin()), std::move_iterator(parts.end())}};
}

void append(Parts& list, std::span<Part> parts) { std::ranges::move(parts, std::back_inserter(list)); }

/// `count` equal blocks of `period` parts each, from part `first`.
struct Repeat {
  int first, period, count;
  int end() const { return first + period * count; }
};

class Outliner {
 public:
  explicit Outliner(const View& view) : view_(view), size_(static_cast<int>(view.rows.size())) {
    place_rows();
    count_crossings();
  }

  Part run() const { return {Kind::named, 0, size_, "", 1, organize(by_path(0, size_, 0))}; }

 private:
  /// A new node goes with the old one that follows it, since it was put there for that one to read.
  void place_rows() {
    paths_.resize(size_);
    for (int row = size_ - 1, follower = none; row >= 0; --row) {
      const auto [a, b] = view_.rows[row];
      const ViewNode& node = a == none ? view_.sides[1].nodes[b] : view_.sides[0].nodes[a];
      if (a != none) follower = row;
      const bool follows = a == none && follower != none && follower - row <= most_parts && !node.is_in_body();
      paths_[row] = follows ? paths_[follower] : &node.path;
    }
  }

  /// How many tensors cross the line above each row. Groups end where few do.
  void count_crossings() {
    crossings_.resize(size_ + 1);
    for (const Side& side : view_.sides) {
      for (const ViewTensor& tensor : side.tensors) {
        if (tensor.producer == none || tensor.is_shared) continue;
        const int from = side.nodes[tensor.producer].row;
        int to = from;
        for (const int reader : tensor.readers) to = std::max(to, side.nodes[reader].row);
        ++crossings_[from + 1];
        --crossings_[to + 1];
      }
    }
    std::partial_sum(crossings_.begin(), crossings_.end(), crossings_.begin());
  }

  const Level* level(int row, std::size_t depth) const {
    return depth < paths_[row]->size() ? &(*paths_[row])[depth] : nullptr;
  }

  Parts by_path(int begin, int end, std::size_t depth, bool by_name = true) const {
    by_name &= end - begin > readable_rows;
    Parts parts;
    for (int first = begin, last = begin; first < end; first = last) {
      const Level* shared = level(last++, depth);
      if (!shared) {
        parts.push_back({Kind::row, first, last});
        continue;
      }
      while (last < end && level(last, depth) && *level(last, depth) == *shared) ++last;
      const bool is_group = shared->is_body || (by_name && last - first >= least_rows && last - first < end - begin);
      Parts inner = by_path(first, last, depth + 1, is_group || by_name);
      if (is_group) {
        parts.push_back(
            {shared->is_body ? Kind::body : Kind::named, first, last, shared->name, 1, organize(std::move(inner))});
      } else {
        append(parts, inner);
      }
    }
    return parts;
  }

  Parts organize(Parts parts) const {
    if (parts.empty() || parts.back().end - parts.front().begin <= readable_rows) return parts;
    return shorten(fold_unchanged(fold_repeats(std::move(parts))));
  }

  std::uint64_t signature(const Part& part) const {
    Hash hash;
    for (int row = part.begin; row < part.end; ++row) {
      for (std::size_t index = 0; index < view_.sides.size(); ++index) {
        if (view_.rows[row][index] == none) continue;
        const Side& side = view_.sides[index];
        const ViewNode& node = side.nodes[view_.rows[row][index]];
        hash.add(node.op_type).add(index).add(static_cast<std::uint64_t>(node.change));
        for (const int output : node.outputs) hash.add(output == none ? "" : type_label(side.tensors[output].type));
      }
    }
    return hash.value();
  }

  /// The repeats that do not overlap, longest first.
  std::vector<Repeat> find_repeats(const Parts& parts) const {
    constexpr int longest_period = 1000;
    const int size = static_cast<int>(parts.size());
    std::vector<std::uint64_t> signatures(size);
    std::ranges::transform(parts, signatures.begin(), [&](const Part& part) { return signature(part); });
    const auto rows = [&](int first, int end) { return parts[end - 1].end - parts[first].begin; };
    std::vector<Repeat> found;
    for (int period = 1; period <= std::min(size / 2, longest_period); ++period) {
      for (int first = 0, last = 0; first + period < size; first = ++last) {
        while (last + period < size && signatures[last] == signatures[last + period]) ++last;
        Repeat repeat{first, period, (last - first) / period + 1};
        if (repeat.count < 2 || rows(first, first + period) < least_rows) continue;
        if (rows(first, repeat.end()) <= readable_rows / 2) continue;
        // The blocks may start anywhere within the slack.
        for (int start = first + 1; start <= first + (last - first) % period; ++start) {
          if (crossings_[parts[start + period].begin] < crossings_[parts[repeat.first + period].begin])
            repeat.first = start;
        }
        found.push_back(repeat);
      }
    }
    // Of two that cover about the same, the one with more blocks says more.
    std::ranges::stable_sort(found, std::greater{}, [&](const Repeat& r) { return rows(r.first + r.period, r.end()); });
    std::vector<Repeat> chosen;
    std::vector<bool> taken(size);
    for (const Repeat& repeat : found) {
      const auto first = taken.begin() + repeat.first, end = taken.begin() + repeat.end();
      if (std::find(first, end, true) != end) continue;
      std::fill(first, end, true);
      chosen.push_back(repeat);
    }
    return chosen;
  }

  /// The first block stands alone, as the example. Many more are bundled by tens, then by hundreds.
  static Parts bundle_blocks(Parts blocks) {
    constexpr std::size_t tens = 10, most_listed = 24;
    const auto label = [](int first, int count) { return fmt::format("blocks {}–{}", first + 1, first + count); };
    while (blocks.size() > most_listed) {
      Parts bundles;
      bundles.push_back(std::move(blocks[0]));
      int seen = 1;
      for (std::size_t first = 1; first < blocks.size(); first += tens) {
        const auto some = std::span(blocks).subspan(first, std::min(tens, blocks.size() - first));
        int count = 0;
        for (const Part& block : some) count += block.count;
        bundles.push_back(some.size() == 1 ? std::move(some[0])
                                           : bundle(Kind::repeat, some, label(seen, count), count));
        seen += count;
      }
      blocks = std::move(bundles);
    }
    return blocks;
  }

  Part make_repeat(std::span<Part> parts, const Repeat& repeat) const {
    const bool is_named = repeat.period == 1;
    std::string label = is_named ? parts.front().label + " … " + parts.back().label : "repeated block";
    Parts blocks;
    for (int index = 0; index < repeat.count; ++index) {
      const auto some = parts.subspan(index * repeat.period, repeat.period);
      blocks.push_back(is_named ? std::move(some[0]) : bundle(Kind::block, some, fmt::format("block {}", index + 1)));
      if (!is_named) blocks.back().parts = organize(std::move(blocks.back().parts));
    }
    blocks = bundle_blocks(std::move(blocks));
    return bundle(Kind::repeat, blocks, std::move(label), repeat.count);
  }

  Parts fold_repeats(Parts parts) const {
    std::vector<Repeat> repeats = find_repeats(parts);
    std::ranges::sort(repeats, {}, &Repeat::first);
    Parts result;
    int next = 0;
    for (const Repeat& repeat : repeats) {
      append(result, std::span(parts).subspan(next, repeat.first - next));
      result.push_back(make_repeat(std::span(parts).subspan(repeat.first, repeat.end() - repeat.first), repeat));
      next = repeat.end();
    }
    append(result, std::span(parts).subspan(next));
    return result;
  }

  bool is_changed(const Part& part) const {
    for (int row = part.begin; row < part.end; ++row) {
      if (view_.is_changed(row)) return true;
    }
    return false;
  }

  bool is_early_input(const Part& part) const {
    const int node = view_.rows[part.begin][0];
    return part.begin < least_rows && node != none && !view_.sides[0].nodes[node].node;
  }

  /// A single node at either end of a stretch stays out of it, as context. So do the model's first inputs.
  Parts fold_unchanged(Parts parts) const {
    const auto changed = [&](const Part& part) { return is_changed(part); };
    if (std::ranges::none_of(parts, changed)) return parts;
    Parts result;
    for (auto next = parts.begin(); next != parts.end();) {
      const auto start = std::find_if_not(next, parts.end(), changed), stop = std::find_if(start, parts.end(), changed);
      auto first = start, last = stop;
      while (first != last && first->kind == Kind::row && (first == start || is_early_input(*first))) ++first;
      if (first != last && last[-1].kind == Kind::row) --last;
      if (last - first > 1 && last[-1].end - first->begin >= least_rows) {
        append(result, {next, first});
        result.push_back(bundle(Kind::unchanged, {first, last}, "unchanged"));
        result.back().parts = shorten(std::move(result.back().parts));
        next = last;
      }
      append(result, {next, stop});
      next = stop;
    }
    return result;
  }

  /// Cuts a long list into stretches, where the graph is narrowest.
  Parts shorten(Parts parts) const {
    constexpr int shortest = most_parts / 4, longest = most_parts * 3 / 4;
    while (parts.size() > most_parts) {
      Parts stretches;
      for (auto first = parts.begin(), last = first; first != parts.end(); first = last) {
        last = parts.end() - first <= longest + shortest
                   ? parts.end()
                   : std::ranges::min_element(first + shortest, first + longest, {},
                                              [&](const Part& part) { return crossings_[part.begin]; });
        stretches.push_back(bundle(Kind::stretch, {first, last}, fmt::format("part {}", stretches.size() + 1)));
      }
      parts = std::move(stretches);
    }
    return parts;
  }

  const View& view_;
  int size_;
  std::vector<const std::vector<Level>*> paths_;
  std::vector<int> crossings_;
};

}  // namespace

Part outline_of(const View& view) { return Outliner(view).run(); }

}  // namespace equigraph::view
