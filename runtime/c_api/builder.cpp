// The C API's builder: collects a host's tree, and writes it out as the parser would its text.
#include <exception>
#include <unordered_map>

#include "runtime/api/internals.h"
#include "runtime/c_api/boundary.h"

using namespace indexjit;
using namespace indexjit::c_api;

namespace {

using Type = Token::Type;

struct TreeNode {
  /// A parameter is an `At` with its position, and any other operand an index into `numbers`.
  Token token;
  std::vector<indexjit_node> inputs{};
  int links = 0;  ///< In the longest chain.
};

}  // namespace

struct indexjit_builder {
  /// The first stands for `INDEXJIT_NO_NODE`, as an absent bound of a slice.
  std::vector<TreeNode> nodes{{Token::none()}};
  std::vector<std::string> parameters;
  std::unordered_map<std::string, indexjit_node> by_name;
  std::vector<Scalar> numbers;
  std::exception_ptr mistake;

  indexjit_node add(TreeNode node) {
    check_tokens(nodes.size());
    check_links(node.links);
    nodes.push_back(std::move(node));
    return static_cast<indexjit_node>(nodes.size() - 1);
  }

  /// Any item of a key.
  [[nodiscard]] const TreeNode& item(indexjit_node node) const {
    if (node == INDEXJIT_NO_NODE) fail(ErrorKind::Value, "expected a node, but got none");
    if (node < 0 || node >= std::ssize(nodes)) {
      fail(ErrorKind::Value, "this builder has no node ", node);
    }
    return nodes[node];
  }

  [[nodiscard]] const TreeNode& value(indexjit_node node) const {
    const Type type = item(node).token.type;
    if (type == Type::Slice || type == Type::None || type == Type::Ellipsis) {
      fail(ErrorKind::Type, "a slice, an ellipsis or a new axis can only be an index");
    }
    return nodes[node];
  }
};

namespace {

indexjit_node build(indexjit_builder* builder, auto make) noexcept {
  if (builder == nullptr || builder->mistake) return INDEXJIT_NO_NODE;
  try {
    return make(*builder);
  } catch (...) {
    builder->mistake = std::current_exception();
    return INDEXJIT_NO_NODE;
  }
}

void require_chain(const indexjit_builder& builder, indexjit_node node) {
  for (; builder.nodes[node].token.type != Type::At; node = builder.nodes[node].inputs[0]) {
    const Type type = builder.nodes[node].token.type;
    if (type != Type::Subscript && type != Type::Permute && type != Type::Transpose) {
      fail(ErrorKind::Type,
           "only a parameter or its subscripts can be written to or have a gradient");
    }
  }
}

/// Appends a tree in postfix order, without recursion, since the host chooses its depth.
void write_out(const indexjit_builder& builder, indexjit_node root, const PlanOptions& options,
               Postfix& postfix) {
  const bool has_fill = Internals::has_fill(options);
  const std::size_t first_number = builder.parameters.size();
  std::vector<std::pair<const TreeNode*, std::size_t>> path{{&builder.value(root), 0}};
  while (!path.empty()) {
    const TreeNode& node = *path.back().first;
    if (const std::size_t next = path.back().second++; next < node.inputs.size()) {
      path.emplace_back(&builder.nodes[node.inputs[next]], 0);
      continue;
    }
    path.pop_back();
    Token token = node.token;
    if (token.type == Type::Operand) token = Token::operand(first_number + token.value);
    if (token.type == Type::At) {
      postfix.push_back(Token::operand(token.value));
      if (has_fill) postfix.push_back(Token::operand(first_number + builder.numbers.size()));
      token = Token::at({options.mode, options.wrap_negative, options.dialect, true}, has_fill);
    }
    postfix.push_back(token);
    check_tokens(postfix.size());
  }
}

Constant to_constant(const Scalar& number) {
  const Operand operand = Internals::operand(number);
  return {{.dtype = operand.dtype,
           .traits = operand.traits,
           .bits = {operand.bits[0], operand.bits[1]}}};
}

Plan finish(const indexjit_builder& builder, Verb verb, indexjit_node target, indexjit_node values,
            const PlanOptions& options) {
  if (builder.mistake) std::rethrow_exception(builder.mistake);
  if (builder.parameters.empty()) fail(ErrorKind::Value, "a plan needs at least one parameter");
  if ((verb == Verb::Get) != (values == INDEXJIT_NO_NODE)) {
    fail(ErrorKind::Type, "a read takes no values, and every other verb needs them");
  }
  Parsed parsed{.verb = verb, .parameters = builder.parameters};
  write_out(builder, target, options, parsed.postfix);
  if (verb != Verb::Get) {
    require_chain(builder, target);
    write_out(builder, values, options, parsed.postfix);
  }
  for (const Scalar& number : builder.numbers) parsed.constants.push_back(to_constant(number));
  return Internals::plan(std::move(parsed), options);
}

}  // namespace

indexjit_builder* indexjit_builder_new() {
  indexjit_builder* builder = nullptr;
  guarded([&] { builder = new indexjit_builder; });
  return builder;
}

void indexjit_builder_free(indexjit_builder* builder) { delete builder; }

indexjit_node indexjit_build_parameter(indexjit_builder* builder, const char* name) {
  return build(builder, [&](indexjit_builder& b) {
    indexjit_node& node = b.by_name[required(name, "a parameter's name")];
    if (node == INDEXJIT_NO_NODE) {
      node = b.add({{.type = Type::At, .value = std::ssize(b.parameters)}});
      b.parameters.emplace_back(name);
    }
    return node;
  });
}

indexjit_node indexjit_build_number(indexjit_builder* builder, indexjit_value number) {
  return build(builder, [&](indexjit_builder& b) {
    if (number.kind == INDEXJIT_INTEGER) return b.add({Token::integer(number.integer)});
    b.numbers.push_back(to_scalar(number));
    return b.add({Token::operand(b.numbers.size() - 1)});
  });
}

indexjit_node indexjit_build_slice(indexjit_builder* builder, indexjit_node start,
                                   indexjit_node stop, indexjit_node step) {
  return build(builder, [&](indexjit_builder& b) {
    TreeNode node{Token::slice(), {start, stop, step}};
    for (const indexjit_node bound : node.inputs) {
      if (bound != INDEXJIT_NO_NODE) node.links = std::max(node.links, b.value(bound).links);
    }
    return b.add(std::move(node));
  });
}

indexjit_node indexjit_build_ellipsis(indexjit_builder* builder) {
  return build(builder, [](indexjit_builder& b) { return b.add({Token::ellipsis()}); });
}

indexjit_node indexjit_build_new_axis(indexjit_builder* builder) {
  return build(builder, [](indexjit_builder& b) { return b.add({Token::none()}); });
}

indexjit_node indexjit_build_subscript(indexjit_builder* builder, indexjit_node base,
                                       int32_t indexing, const indexjit_node* key, size_t count) {
  return build(builder, [&](indexjit_builder& b) {
    constexpr std::array kIndexings{Indexing::Plain, Indexing::Outer, Indexing::Vectorised};
    check_tokens(count);
    TreeNode node{Token::subscript(choice(indexing, kIndexings, "indexing"), count),
                  {base},
                  b.value(base).links + 1};
    for (const indexjit_node item : items(key, count, "key")) {
      std::ignore = b.item(item);
      node.inputs.push_back(item);
    }
    return b.add(std::move(node));
  });
}

indexjit_node indexjit_build_permute(indexjit_builder* builder, indexjit_node base,
                                     const int64_t* axes, size_t count) {
  return build(builder, [&](indexjit_builder& b) {
    check_rank(count);
    TreeNode node{Token::permute(count), {base}, b.value(base).links + 1};
    for (const int64_t axis : items(axes, count, "axes")) {
      node.inputs.push_back(b.add({Token::integer(axis)}));
    }
    return b.add(std::move(node));
  });
}

indexjit_node indexjit_build_transpose(indexjit_builder* builder, indexjit_node base) {
  return build(builder, [&](indexjit_builder& b) {
    return b.add({Token::transpose(), {base}, b.value(base).links + 1});
  });
}

indexjit_node indexjit_build_arithmetic(indexjit_builder* builder, int32_t op, indexjit_node a,
                                        indexjit_node b) {
  return build(builder, [&](indexjit_builder& tree) {
    constexpr std::array kSymbols{"+", "-", "*", "/", "//", "%"};
    return tree.add({Token::arithmetic(find_operator(choice(op, kSymbols, "op"), 2)->op),
                     {a, b},
                     std::max(tree.value(a).links, tree.value(b).links)});
  });
}

indexjit_node indexjit_build_negate(indexjit_builder* builder, indexjit_node a) {
  return build(builder, [&](indexjit_builder& b) {
    return b.add({Token::arithmetic(Op::Negate), {a}, b.value(a).links});
  });
}

indexjit_status indexjit_builder_finish(const indexjit_builder* builder, int32_t verb,
                                        indexjit_node target, indexjit_node values,
                                        const indexjit_options* options, indexjit_plan** plan) {
  return guarded([&] {
    constexpr std::array kVerbs{Verb::Get, Verb::Set, Verb::Add, Verb::Multiply,
                                Verb::Min, Verb::Max, Verb::Grad};
    *required(plan, "plan") = nullptr;
    if (builder == nullptr) fail(ErrorKind::Memory, "the builder is null: there was no memory");
    *plan = new indexjit_plan{
        finish(*builder, choice(verb, kVerbs, "verb"), target, values, to_options(options))};
  });
}
