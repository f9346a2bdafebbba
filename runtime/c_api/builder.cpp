// The C API's builder: collects a host's tree, and writes it out as the parser would its text.
#include <exception>
#include <unordered_map>

#include "compiler/frontend/functions.h"
#include "runtime/api/dlpack_types.h"
#include "runtime/api/internals.h"
#include "runtime/c_api/boundary.h"
#include "runtime/call/routine.h"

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
      Rules rules = Internals::rules(options);
      rules.implicit = true;
      token = Token::at(rules, has_fill);
    }
    postfix.push_back(token);
    check_tokens(postfix.size());
  }
}

Constant to_constant(const Scalar& number) { return {type_of(Internals::operand(number))}; }

/// Appends the line's operands, and returns its verb.
Verb write_line(const indexjit_builder& builder, const indexjit_line& line,
                const PlanOptions& options, Postfix& postfix) {
  constexpr std::array kVerbs{Verb::Get, Verb::Set, Verb::Add,  Verb::Multiply,
                              Verb::Min, Verb::Max, Verb::Grad, Verb::Add};
  const Verb verb = choice(line.verb, kVerbs, "verb");
  if ((verb == Verb::Get) != (line.values == INDEXJIT_NO_NODE))
    fail(ErrorKind::Type, "a read takes no values, and every other verb needs them");
  write_out(builder, line.target, options, postfix);
  if (verb == Verb::Get) return verb;
  require_chain(builder, line.target);
  write_out(builder, line.values, options, postfix);
  return verb;
}

Plan finish(const indexjit_builder& builder, std::span<const indexjit_line> lines,
            const PlanOptions& options) {
  if (builder.mistake) std::rethrow_exception(builder.mistake);
  if (builder.parameters.empty()) fail(ErrorKind::Value, "a plan needs at least one parameter");
  if (lines.empty()) fail(ErrorKind::Value, "a plan needs at least one line");
  check_lines(lines.size());
  Parsed parsed{.parameters = builder.parameters};
  if (lines.size() == 1 && lines[0].verb != INDEXJIT_VERB_SUBTRACT) {
    parsed.verb = write_line(builder, lines[0], options, parsed.postfix);
  } else {
    for (const indexjit_line& line : lines) {
      const Verb verb = write_line(builder, line, options, parsed.postfix);
      if (verb == Verb::Grad) fail(ErrorKind::Value, "a gradient must be a plan's only line");
      if (verb != Verb::Get)
        parsed.postfix.push_back(Token::write(verb, line.verb == INDEXJIT_VERB_SUBTRACT));
    }
    parsed.postfix.push_back(Token::lines(lines.size(), false));
  }
  for (const Scalar& number : builder.numbers) parsed.constants.push_back(to_constant(number));
  return Internals::plan(std::move(parsed), options);
}

TreeNode applied(const indexjit_builder& builder, Token token, std::vector<indexjit_node> inputs) {
  TreeNode node{token, std::move(inputs)};
  for (const indexjit_node input : node.inputs)
    node.links = std::max(node.links, builder.value(input).links);
  return node;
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
    constexpr std::array kSymbols{"+",  "-",  "*",  "/", "//", "%", "<",  "<=", ">",
                                  ">=", "==", "!=", "&", "|",  "^", "<<", ">>", "**"};
    const OpRow* row = find_operator(choice(op, kSymbols, "op"), 2);
    return tree.add(applied(
        tree, row != nullptr ? Token::arithmetic(row->op) : call_token(Function::Power), {a, b}));
  });
}

indexjit_node indexjit_build_negate(indexjit_builder* builder, indexjit_node a) {
  return build(builder, [&](indexjit_builder& b) {
    return b.add(applied(b, Token::arithmetic(Op::Negate), {a}));
  });
}

indexjit_node indexjit_build_invert(indexjit_builder* builder, indexjit_node a) {
  return build(builder, [&](indexjit_builder& b) {
    return b.add(applied(b, Token::arithmetic(Op::Invert), {a}));
  });
}

indexjit_node indexjit_build_call(indexjit_builder* builder, const char* name,
                                  const indexjit_node* arguments, const char* const* keywords,
                                  size_t count) {
  return build(builder, [&](indexjit_builder& b) {
    std::optional<Callable> callable;
    for (const Spelling spelling : {Spelling::Function, Spelling::Method, Spelling::Attribute}) {
      if (!callable) callable = find_callable(required(name, "a function's name"), spelling);
    }
    if (!callable) fail(ErrorKind::Value, "there is no function '", name, "'");
    TreeNode node{callable->token,
                  std::vector<indexjit_node>(callable->token.count, INDEXJIT_NO_NODE)};
    unsigned given = 0;
    if (count > node.inputs.size())
      fail(ErrorKind::Type, name, "() takes at most ", node.inputs.size(), " arguments");
    for (std::size_t at = 0; at < items(arguments, count, "arguments").size(); ++at) {
      const int place = callable->parameter_for(
          keywords != nullptr && keywords[at] != nullptr ? keywords[at] : "", static_cast<int>(at),
          given);
      if (arguments[at] == INDEXJIT_NO_NODE) continue;
      given |= 1U << place;
      node.inputs[place] = arguments[at];
      node.links = std::max(node.links, b.value(arguments[at]).links);
    }
    callable->require_arguments(given);
    return b.add(std::move(node));
  });
}

indexjit_node indexjit_build_dtype(indexjit_builder* builder, DLDataType dtype) {
  return build(builder, [&](indexjit_builder& b) {
    return b.add({Token::element_type(from_dlpack({dtype.code, dtype.bits, dtype.lanes}))});
  });
}

indexjit_node indexjit_build_axes(indexjit_builder* builder, const int64_t* axes, size_t count) {
  return build(builder, [&](indexjit_builder& b) {
    check_rank(count);
    TreeNode node{Token::tuple(count)};
    for (const int64_t axis : items(axes, count, "axes"))
      node.inputs.push_back(b.add({Token::integer(axis)}));
    return b.add(std::move(node));
  });
}

indexjit_status indexjit_builder_finish(const indexjit_builder* builder, int32_t verb,
                                        indexjit_node target, indexjit_node values,
                                        const indexjit_options* options, indexjit_plan** plan) {
  const indexjit_line line{verb, target, values};
  return indexjit_builder_finish_lines(builder, &line, 1, options, plan);
}

indexjit_status indexjit_builder_finish_lines(const indexjit_builder* builder,
                                              const indexjit_line* lines, size_t count,
                                              const indexjit_options* options,
                                              indexjit_plan** plan) {
  return guarded([&] {
    *required(plan, "plan") = nullptr;
    if (builder == nullptr) fail(ErrorKind::Memory, "the builder is null: there was no memory");
    *plan = new indexjit_plan{finish(*builder, items(lines, count, "lines"), to_options(options))};
  });
}
