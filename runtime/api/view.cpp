// The C++ API's views: records their tokens, and turns their verbs into requests.
#include "compiler/ir/error.h"
#include "runtime/api/internals.h"

namespace indexjit {
namespace {

using Recorded = Internals::Recorded;

template <class Build>
std::shared_ptr<const Recorded> record(Build build) {
  auto recorded = std::make_shared<Recorded>();
  build(*recorded);
  return recorded;
}

View link(const Expression& base, std::span<const Expression> inputs, Token token) {
  return Internals::view(record([&](Recorded& r) {
    r.push(Internals::recorded(base));
    for (const Expression& input : inputs) r.push(Internals::recorded(input));
    r.end_link(token, Internals::recorded(base).links);
  }));
}

View arithmetic(Op op, const Expression& a, const Expression& b) {
  return Internals::view(record([&](Recorded& r) {
    r.push(Internals::value(a));
    r.push(Internals::value(b));
    r.end_link(Token::arithmetic(op),
               std::max(Internals::value(a).links, Internals::value(b).links));
  }));
}

/// A request together with all that it points at.
class Bound {
 public:
  Bound(const Expression& view, Verb verb, const Expression* values, WriteOptions options = {},
        const ArrayRef* out = nullptr) {
    recorded_.push(Internals::recorded(view));
    if (values != nullptr) recorded_.push(Internals::value(*values));
    resources_ = recorded_.resources.value_or(Resources{});
    for (const Held& held : recorded_.operands) operands_.push_back(Internals::operand(held));
    if (out != nullptr) out_ = Internals::operand(*out);
    request = {.postfix = recorded_.postfix,
               .operands = operands_,
               .verb = verb,
               .ordered = options.ordered,
               .duplicates = options.duplicates,
               .out = out != nullptr ? &out_ : nullptr};
  }

  std::optional<Array> run(std::optional<DType> dtype = {}) {
    if (dtype) request.dtype = checked(*dtype);
    execute(request, host);
    return std::move(host.result);
  }

 private:
  Resources resources_;
  Recorded recorded_;
  InlineVector<Operand, 8> operands_;
  Operand out_;

 public:
  Request request;
  ArrayHost host{resources_};
};

}  // namespace

const Recorded& Internals::value(const Expression& expression) {
  const Recorded& recorded = Internals::recorded(expression);
  const Token::Type last = recorded.postfix[recorded.postfix.size() - 1].type;
  if (last == Token::Type::Slice || last == Token::Type::None || last == Token::Type::Ellipsis) {
    fail(ErrorKind::Type, "a slice, an ellipsis or a new axis can only be an index");
  }
  return recorded;
}

Expression::Expression(const View& view) : recorded_(view.expression_.recorded_) {}

Expression::Expression(const ArrayRef& array)
    : recorded_(record([&](Recorded& r) { r.push_operand(Held{array}); })) {}

Expression::Expression(Scalar scalar)
    : recorded_(record([&](Recorded& r) { r.push_operand(Held{scalar}); })) {}

Expression::Expression(const Slice& slice)
    : recorded_(record([&](Recorded& r) {
        for (const auto& bound : {slice.start, slice.stop, slice.step}) {
          r.postfix.push_back(bound ? Token::integer(*bound) : Token::none());
        }
        r.postfix.push_back(Token::slice());
      })) {}

Expression::Expression(Marker marker)
    : recorded_(record([&](Recorded& r) {
        r.postfix.push_back(marker == Marker::Ellipsis ? Token::ellipsis() : Token::none());
      })) {}

View at(const ArrayRef& array, const ViewOptions& options) {
  return Internals::view(record([&](Recorded& r) {
    r.push_operand(Held{array});
    r.push_operand(Held{options.fill_value});
    r.postfix.push_back(Token::at(Internals::rules(options), true));
  }));
}

View View::index(std::span<const Expression> key) const {
  return link(expression_, key, Token::subscript(Indexing::Plain, key.size()));
}

View View::oindex(const std::vector<Expression>& key) const {
  return link(expression_, key, Token::subscript(Indexing::Outer, key.size()));
}

View View::vindex(const std::vector<Expression>& key) const {
  return link(expression_, key, Token::subscript(Indexing::Vectorised, key.size()));
}

View View::permute(const std::vector<int>& axes) const {
  return link(expression_, std::vector<Expression>(axes.begin(), axes.end()),
              Token::permute(axes.size()));
}

View View::transpose() const { return link(expression_, {}, Token::transpose()); }

View View::with(const Resources& resources) const {
  auto recorded = std::make_shared<Recorded>(Internals::recorded(expression_));
  recorded->resources = resources;
  return Internals::view(std::move(recorded));
}

Extents View::shape() const {
  Bound bound(expression_, Verb::Get, nullptr);
  return describe(bound.request, bound.host).shape;
}

DType View::dtype() const {
  Bound bound(expression_, Verb::Get, nullptr);
  return describe(bound.request, bound.host, false).dtype;
}

Array View::get(std::optional<DType> dtype) const {
  return Bound(expression_, Verb::Get, nullptr).run(dtype).value();
}

Array View::get(Order order, std::optional<DType> dtype) const {
  Bound bound(expression_, Verb::Get, nullptr);
  bound.request.any_order = order == Order::Any;
  return bound.run(dtype).value();
}

std::vector<Array> get(const std::vector<View>& views) {
  if (views.empty()) return {};
  check_lines(views.size());
  const View together = Internals::view(record([&](Recorded& r) {
    for (const View& view : views) r.push(Internals::recorded(view));
    r.postfix.push_back(Token::lines(views.size(), true));
  }));
  Bound bound(together, Verb::Get, nullptr);
  execute(bound.request, bound.host);
  return bound.host.results(bound.request);
}

void View::get(const ArrayRef& out, std::optional<DType> dtype) const {
  Bound(expression_, Verb::Get, nullptr, {}, &out).run(dtype);
}

void View::set(const Expression& values, WriteOptions options) const {
  Bound(expression_, Verb::Set, &values, options).run();
}

void View::add(const Expression& values, WriteOptions options) const {
  Bound(expression_, Verb::Add, &values, options).run();
}

/// As a plan's `-=`, which casts first. Negating first would wrap unsigned values around.
void View::subtract(const Expression& values) const {
  const View line = Internals::view(record([&](Recorded& r) {
    r.push(Internals::recorded(expression_));
    r.push(Internals::value(values));
    r.postfix.push_back(Token::write(Verb::Add, true));
    r.postfix.push_back(Token::lines(1, false));
  }));
  Bound(line, Verb::Get, nullptr).run();
}

void View::multiply(const Expression& values, WriteOptions options) const {
  Bound(expression_, Verb::Multiply, &values, options).run();
}

void View::min(const Expression& values, WriteOptions options) const {
  Bound(expression_, Verb::Min, &values, options).run();
}

void View::max(const Expression& values, WriteOptions options) const {
  Bound(expression_, Verb::Max, &values, options).run();
}

Array View::updated(Verb verb, const Expression& values, WriteOptions options) const {
  if (verb == Verb::Get || verb == Verb::Grad) {
    fail(ErrorKind::Value, "updated() needs the verb Set, Add, Multiply, Min or Max");
  }
  Bound bound(expression_, verb, &values, options);
  bound.request.copy = true;
  return bound.run().value();
}

Array View::grad(const Expression& upstream, WriteOptions options) const {
  return Bound(expression_, Verb::Grad, &upstream, options).run().value();
}

void View::grad(const Expression& upstream, const ArrayRef& out, WriteOptions options) const {
  Bound(expression_, Verb::Grad, &upstream, options, &out).run();
}

std::string View::explain(Verb verb, const std::optional<Expression>& values,
                          ExplainOptions options) const {
  if (verb == Verb::Get && values) fail(ErrorKind::Type, "a read takes no values");
  Bound bound(expression_, verb, values ? &*values : nullptr);
  return indexjit::explain(bound.request, bound.host, options, values.has_value());
}

View operator+(const Expression& a, const Expression& b) { return arithmetic(Op::Add, a, b); }
View operator-(const Expression& a, const Expression& b) { return arithmetic(Op::Subtract, a, b); }
View operator*(const Expression& a, const Expression& b) { return arithmetic(Op::Multiply, a, b); }
View operator/(const Expression& a, const Expression& b) { return arithmetic(Op::Divide, a, b); }
View operator%(const Expression& a, const Expression& b) { return arithmetic(Op::Modulo, a, b); }
View floor_divide(const Expression& a, const Expression& b) {
  return arithmetic(Op::FloorDivide, a, b);
}
View operator-(const View& a) { return link(a, {}, Token::arithmetic(Op::Negate)); }

}  // namespace indexjit
