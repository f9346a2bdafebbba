// The handler that XLA calls to run a recipe, and the part of its foreign function interface that
// this takes. That is a stable C ABI, declared here so that a build needs no jaxlib;
// tests/python/hosts/test_jax_abi.py compares it with jaxlib's header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace indexjit::xla {

struct Extension {
  std::size_t size;
  int type;
  Extension* next;
};

/// How most structures begin.
struct Head {
  std::size_t size;
  Extension* extensions;
};

struct Version {
  Head head;
  int major, minor;
};

inline constexpr int kMetadataExtension = 1;
struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};
struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

inline constexpr int kInvalidArgument = 3, kResourceExhausted = 8, kOutOfRange = 11;
struct NewError {
  Head head;
  const char* message;
  int code;
};

struct Api {
  Head head;
  Version version;
  const void* internal;
  void* (*create_error)(NewError*);
};

struct Buffer {
  Head head;
  int dtype;
  void* data;
  std::int64_t rank;
  std::int64_t* shape;
};

struct Buffers {
  Head head;
  std::int64_t count;
  int* kinds;
  Buffer** items;
};

struct Text {
  const char* bytes;
  std::size_t length;
};

inline constexpr int kTextAttribute = 4;
struct Attributes {
  Head head;
  std::int64_t count;
  int* kinds;
  Text** names;
  void** values;
};

struct CallFrame {
  Head head;
  const Api* api;
  void* context;
  int stage;
  Buffers arguments, results;
  Attributes attributes;
};

/// Gives an error, or null. The call's attributes are text:
/// - `key`, the recipe's. What it writes is aliased to the first results.
/// - `x64`, which is "1" if `jax_enable_x64` was on.
/// - `carriers`, a letter for each argument; see `Carrier` in python/indexjit/jax/_primitive.py.
void* handle_call(CallFrame* frame) noexcept;

}  // namespace indexjit::xla
