// The wheel lacks tvm/support/span.h, which its runtime's headers include. This stands in for it.
#pragma once
#include <vector>

namespace tvm::support {

// The elements between two pointers, each converted to a W.
template <class T, class W>
struct Span : std::vector<W> {
  Span(T* first, T* last) : std::vector<W>(first, last) {}
};

}  // namespace tvm::support
