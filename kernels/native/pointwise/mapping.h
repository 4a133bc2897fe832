// Making row loops from functions of vectors, and finding them by name. For *.simd.cc files.
#pragma once

#include "native/pointwise/lanes.h"
#include "native/rows.h"

namespace mxlite::native {

// The parts of FunctionLoops that have files of their own.
struct ElementaryLoops : FunctionLoops {};
struct IntegerLoops : FunctionLoops {};

MXLITE_DECLARE_SIMD_TABLE(ElementaryLoops);
MXLITE_DECLARE_SIMD_TABLE(IntegerLoops);

namespace {

// Reads the last vector of a row, which overlaps its neighbour, or all of a row shorter than one.
template <class T>
MXLITE_INLINE Vector<T> LoadEnd(const T* row, int64_t count) {
  if (count >= kWidth<T>) return LoadAs<Vector<T>>(row + count - kWidth<T>);
  if constexpr (std::is_same_v<T, float>) {
    return LoadFirst(row, count);
  } else {
    Vector<T> values{};
    std::memcpy(&values, row, count * sizeof(T));
    return values;
  }
}

template <class T>
MXLITE_INLINE void StoreEnd(T* row, Vector<T> values, int64_t count) {
  if (count >= kWidth<T>) return StoreAs(row + count - kWidth<T>, values);
  if constexpr (std::is_same_v<T, float>) {
    StoreFirst(row, values, count);
  } else {
    std::memcpy(row, &values, count * sizeof(T));
  }
}

// A uniform input is read from one vector with a step of zero, so one loop serves every mix.
template <class T, class Function, int... kInput>
[[gnu::flatten]] void MapRow(void* out, RowInputs inputs, int64_t count) {
  using V = Vector<T>;
  constexpr Function function;
  const T* rows[] = {static_cast<const T*>(inputs.data[kInput])...};
  const int64_t steps[] = {(inputs.uniform >> kInput & 1 ? 0 : kWidth<T>)...};
  const V splats[] = {(*rows[kInput] - V{})...};
  // The end is computed first, because the loop may overwrite its inputs.
  const V end = function((steps[kInput] ? LoadEnd(rows[kInput], count) : splats[kInput])...);
  ((rows[kInput] = steps[kInput] ? rows[kInput] : reinterpret_cast<const T*>(&splats[kInput])),
   ...);
  T* to = static_cast<T*>(out);
  for (int64_t i = 0; i < count - kWidth<T>; i += kWidth<T>) {
    StoreAs(to + i, function(LoadAs<V>(rows[kInput])...));
    ((rows[kInput] += steps[kInput]), ...);
  }
  StoreEnd(to, end, count);
}

template <class T, class Function>
constexpr RowLoop Map(Function) {
  using V = Vector<T>;
  if constexpr (std::is_invocable_v<Function, V>) {
    return MapRow<T, Function, 0>;
  } else if constexpr (std::is_invocable_v<Function, V, V>) {
    return MapRow<T, Function, 0, 1>;
  } else if constexpr (std::is_invocable_v<Function, V, V, V>) {
    return MapRow<T, Function, 0, 1, 2>;
  } else {
    return MapRow<T, Function, 0, 1, 2, 3>;
  }
}

// Divisions are scalar instructions or calls, which vectors would only surround with shuffles.
template <class T, T (*Function)(T, T)>
void ScalarRow(void* out, RowInputs inputs, int64_t count) {
  const T *a = static_cast<const T*>(inputs.data[0]), *b = static_cast<const T*>(inputs.data[1]);
  const int64_t a_step = inputs.uniform & 1 ? 0 : 1, b_step = inputs.uniform & 2 ? 0 : 1;
  for (int64_t i = 0; i < count; ++i, a += a_step, b += b_step)
    static_cast<T*>(out)[i] = Function(*a, *b);
}

// A table is an array of these that ends with an empty one.
struct Entry {
  const char* name;
  RowLoop loop;
};

template <class... Tables>
RowLoop Search(const char* name, const Tables&... tables) {
  const Entry* const lists[] = {tables...};
  for (const Entry* entry : lists) {
    for (; entry->name; ++entry) {
      if (std::strcmp(entry->name, name) == 0) return entry->loop;
    }
  }
  return nullptr;
}

}  // namespace
}  // namespace mxlite::native
