#include "compiler/frontend/constants.h"

#include <bit>

namespace indexjit {
namespace {

Shape nested_list(Words& words, std::vector<Literal>& elements) {
  if (!words.accept("[")) {
    const bool negative = words.accept("-");
    if (!negative) words.accept("+");
    const Word& word = words.peek();
    std::optional<Literal> element = words.number();
    if (!element || !element->is_whole())
      words.complain(word, "a list can hold only integers or bools");
    if (negative) element = Literal{Kind::Int, -element->integer};
    if (element->integer < INT64_MIN || element->integer > INT64_MAX) {
      words.complain(word, "a list's integers must fit in 64 bits");
    }
    elements.push_back(*element);
    return {};
  }
  const Words::Nested nested(words);
  Shape shape;
  std::int64_t length = 0;
  while (words.peek().text != "]") {
    const Word& word = words.peek();
    Shape inner = nested_list(words, elements);
    if (length++ > 0 && inner != shape)
      words.complain(word, "the items of a list must have one shape");
    shape = std::move(inner);
    if (!words.accept(",")) break;
  }
  words.expect("]", "']' or ','");
  shape.insert(shape.begin(), length);
  return shape;
}

}  // namespace

Constant number_constant(const Literal& literal) {
  OperandType type{.dtype = literal.kind == Kind::Int ? i64 : literal.default_dtype(),
                   .traits = Traits{.role = Role::Weak}};
  if (literal.is_whole()) {
    type.bits = {static_cast<std::int64_t>(literal.integer),
                 static_cast<std::int64_t>(literal.integer >> 64)};
  } else {
    type.bits = {std::bit_cast<std::int64_t>(literal.inexact.real()),
                 std::bit_cast<std::int64_t>(literal.inexact.imag())};
  }
  return {std::move(type)};
}

Constant read_list(Words& words) {
  std::vector<Literal> elements;
  const Shape shape = nested_list(words, elements);
  const bool mask = !elements.empty() && std::ranges::all_of(elements, [](const Literal& e) {
    return e.kind == Kind::Bool;
  });
  const DType dtype = mask ? boolean : i64;
  Constant value{{dtype, shape, dense_strides(shape, dtype.size), Traits{.literal = true}}};
  value.bytes.resize(elements.size() * dtype.size);
  for (std::size_t at = 0; at < elements.size(); ++at) {
    store_element(&value.bytes[at * dtype.size], dtype, convert(elements[at], dtype));
  }
  return value;
}

}  // namespace indexjit
