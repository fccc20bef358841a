#pragma once

#include "ir/type.h"

namespace equigraph {

/// Whether it is float16 or bfloat16.
inline bool is_half(DataType dtype) { return dtype == DataType::f16 || dtype == DataType::bf16; }

/// The limits of a float type.
struct Precision {
  double epsilon;  ///< The gap between 1 and the next number.
  double least_normal, largest;
};

inline Precision precision_of(DataType dtype) {
  switch (dtype) {
    case DataType::f16: return {0x1p-10, 0x1p-14, 65504};
    case DataType::bf16: return {0x1p-7, 0x1p-126, 0x1.fep127};
    case DataType::f64: return {0x1p-52, 0x1p-1022, 0x1.fffffffffffffp1023};
    default: return {0x1p-23, 0x1p-126, 0x1.fffffep127};
  }
}

}  // namespace equigraph
