// Intrusive reference counting for everything that the runtime shares.
#pragma once

#include <cstdint>
#include <utility>

namespace mxlite {

// Counts are not atomic: they change only while the GIL is held. A running kernel borrows.
class RefCounted {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;

  void Retain() const { ++references_; }
  // True when that was the last reference.
  bool Release() const { return --references_ == 0; }
  int64_t references() const { return references_; }

 private:
  mutable int64_t references_ = 0;
};

template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(T* object) : object_(object) {
    if (object_) object_->Retain();
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  template <class Derived>
  Ref(const Ref<Derived>& other) : Ref(other.get()) {}
  ~Ref() {
    if (object_ && object_->Release()) Destroy(object_);
  }

  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;

 private:
  // Out of line, or every holder would carry a copy of the destructor.
  [[gnu::noinline]] static void Destroy(T* object) {
    if constexpr (requires { T::Recycle(object); }) {
      T::Recycle(object);
    } else {
      delete object;
    }
  }

  T* object_ = nullptr;
};

template <class T, class... Arguments>
Ref<T> Make(Arguments&&... arguments) {
  return Ref<T>(new T(std::forward<Arguments>(arguments)...));
}

}  // namespace mxlite
