#pragma once

// The loops of an algebra whose arrays are stored densely in row-major order, for any kind of element.

#include <algorithm>
#include <span>
#include <vector>

#include "ir/attributes.h"
#include "ops/algebra.h"

namespace equigraph::dense {

inline Ints strides_of(const Ints& dims) {
  Ints strides(dims.size(), 1);
  for (std::size_t axis = dims.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * dims[axis - 1];
  return strides;
}

template <class T>
std::vector<T> view(std::span<const T> source, const Ints& source_dims, const Ints& view_dims,
                    std::span<const Coordinate> coordinates) {
  const Ints source_strides = strides_of(source_dims);
  Ints view_strides(view_dims.size());
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    offset += coordinates[axis].offset.size() * source_strides[axis];
    for (const auto& [along, step] : coordinates[axis].steps) view_strides[along] += step * source_strides[axis];
  }
  // Axes that run on from each other are walked as one.
  Ints dims{1}, strides{0};
  for (std::size_t axis = 0; axis < view_dims.size(); ++axis) {
    if (view_dims[axis] == 1) continue;
    if (strides.back() == view_strides[axis] * view_dims[axis]) {
      dims.back() *= view_dims[axis];
      strides.back() = view_strides[axis];
    } else {
      dims.push_back(view_dims[axis]);
      strides.push_back(view_strides[axis]);
    }
  }
  std::vector<T> result(product(view_dims));
  const std::int64_t run = dims.back(), step = strides.back();
  Ints index(dims.size());
  for (std::int64_t done = 0; done < std::ssize(result); done += run) {
    for (std::int64_t i = 0; i < run; ++i) result[done + i] = source[offset + i * step];
    for (std::size_t axis = dims.size() - 1; axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < dims[axis]) break;
      offset -= strides[axis] * dims[axis];
      index[axis] = 0;
    }
  }
  return result;
}

/// `rows` is the product of the extents before the axis.
template <class T>
std::vector<T> concat(const std::vector<std::span<const T>>& parts, std::int64_t rows) {
  std::vector<T> result;
  std::size_t total = 0;
  for (const auto& part : parts) total += part.size();
  result.reserve(total);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const auto& part : parts) {
      const auto piece = part.subspan(row * (part.size() / rows), part.size() / rows);
      result.insert(result.end(), piece.begin(), piece.end());
    }
  }
  return result;
}

template <class T>
std::vector<T> take(std::span<const T> source, const Ints& dims, const Ints& indices, int axis) {
  const std::int64_t rows = product(std::span(dims).first(axis)), run = strides_of(dims)[axis];
  std::vector<T> result;
  result.reserve(rows * indices.size() * run);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::int64_t index : indices) {
      if (index < -dims[axis] || index >= dims[axis]) throw IllFormed("an index is out of range");
      const auto piece = source.subspan((row * dims[axis] + (index < 0 ? index + dims[axis] : index)) * run, run);
      result.insert(result.end(), piece.begin(), piece.end());
    }
  }
  return result;
}

/// Folds each of `rows` equal runs. An empty run gives zero.
template <class T, class Combine>
std::vector<T> reduce(std::span<const T> source, std::int64_t rows, Combine combine) {
  std::vector<T> result(rows);
  for (std::int64_t row = 0; row < rows && !source.empty(); ++row) {
    const auto run = source.subspan(row * (source.size() / rows), source.size() / rows);
    result[row] = run[0];
    for (const T& next : run.subspan(1)) result[row] = combine(result[row], next);
  }
  return result;
}

template <class T>
std::vector<T> contract(std::span<const T> a, const Ints& a_dims, std::span<const T> b, std::int64_t n) {
  const std::int64_t m = a_dims.end()[-2], k = a_dims.back(),
                     rows = product(std::span(a_dims).first(a_dims.size() - 1));
  std::vector<T> result(rows * n);
  for (std::int64_t row = 0; row < rows; ++row) {
    T* out = result.data() + row * n;
    for (std::int64_t depth = 0; depth < k; ++depth) {
      const T factor = a[row * k + depth];
      const T* in = b.data() + (row / m * k + depth) * n;
      for (std::int64_t column = 0; column < n; ++column) out[column] = out[column] + factor * in[column];
    }
  }
  return result;
}

}  // namespace equigraph::dense
