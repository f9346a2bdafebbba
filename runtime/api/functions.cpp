// The C++ API's functions and groupings, which only record tokens.
#include "compiler/frontend/functions.h"

#include "compiler/ir/error.h"
#include "runtime/api/internals.h"

namespace indexjit {
namespace {

using Recorded = Internals::Recorded;

/// Records a call, one argument after another.
class Call {
 public:
  Call& operator<<(const Expression& value) {
    recorded_->push(Internals::value(value));
    links_ = std::max(links_, Internals::recorded(value).links);
    return *this;
  }
  Call& operator<<(Token token) {
    recorded_->postfix.push_back(token);
    return *this;
  }
  Call& operator<<(DType dtype) { return *this << Token::element_type(checked(dtype)); }
  template <class T>
  Call& operator<<(const std::optional<T>& value) {
    return value ? *this << *value : *this << Token::none();
  }

  std::shared_ptr<const Recorded> end(Token token) {
    recorded_->end_link(token, links_);
    return std::move(recorded_);
  }
  View view(Token token) { return Internals::view(end(token)); }
  View view(Function function) { return view(call_token(function)); }
  View view(Op op) { return view(Token::arithmetic(op)); }
  Grouping grouping(Function function) { return Internals::grouping(end(call_token(function))); }

 private:
  std::shared_ptr<Recorded> recorded_ = std::make_shared<Recorded>();
  int links_ = 0;
};

View reduce(Function function, const Expression& v, const ReduceOptions& options) {
  const Callable callable{row_of(function), call_token(function)};
  const auto allow = [&](bool given, const char* name) {
    if (given) std::ignore = callable.parameter_for(name, 0, 0);
  };
  allow(options.keepdims, "keepdims");
  allow(options.empty.has_value(), "empty");
  allow(options.dtype.has_value(), "dtype");
  allow(options.correction.has_value(), "correction");
  Call call;
  call << v;
  for (const int axis : options.axis) call << Token::integer(axis);
  if (options.axis.size() != 1)
    call << (options.axis.empty() ? Token::none() : Token::tuple(options.axis.size()));
  call << options.by << options.where;
  if (function != Function::Softmax)
    call << Token::integer(options.keepdims ? 1 : 0) << options.empty;
  if (function == Function::Sum || function == Function::Mean) call << options.dtype;
  if (function == Function::Var) call << options.correction;
  return call.view(function);
}

}  // namespace

Expression::Expression(const Grouping& grouping) : recorded_(grouping.expression_.recorded_) {}

Grouping Grouping::prepare() const {
  const Recorded& own = Internals::recorded(expression_);
  if (own.postfix[own.postfix.size() - 1].function() == Function::Prepared) return *this;
  std::vector<View> parts;
  for (const Function part : kPreparedParts) parts.push_back((Call() << *this).view(part));
  Call call;
  for (const Array& array : get(parts)) {
    const Expression part = array;
    call << (own.resources
                 ? Expression(Internals::view(Internals::shared(part)).with(*own.resources))
                 : part);
  }
  return call.grouping(Function::Prepared);
}

std::int64_t Grouping::size() const { return keys().shape()[0]; }
View Grouping::counts() const { return (Call() << *this).view(Function::Counts); }
View Grouping::offsets() const { return (Call() << *this).view(Function::Offsets); }
View Grouping::positions() const { return (Call() << *this).view(Function::Positions); }
View Grouping::order() const { return (Call() << *this).view(Function::Order); }
View Grouping::keys() const { return (Call() << *this).view(Function::Keys); }

Grouping groups(const Expression& labels, std::optional<std::int64_t> size, Mode mode) {
  return (Call() << labels << size << Token::integer(static_cast<int>(mode)))
      .grouping(Function::Groups);
}
Grouping segments(const Expression& offsets, std::optional<std::int64_t> total) {
  return (Call() << offsets << Token::none() << total).grouping(Function::Segments);
}
Grouping segments_of_lengths(const Expression& lengths, std::optional<std::int64_t> total) {
  return (Call() << Token::none() << lengths << total).grouping(Function::Segments);
}
Grouping unique(const Expression& labels) {
  return (Call() << labels).grouping(Function::Unique).prepare();
}

View sum(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::Sum, v, options);
}
View mean(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::Mean, v, options);
}
View var(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::Var, v, options);
}
View min(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::Min, v, options);
}
View max(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::Max, v, options);
}
View argmin(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::ArgMin, v, options);
}
View argmax(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::ArgMax, v, options);
}
View logsumexp(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::LogSumExp, v, options);
}
View softmax(const Expression& v, const ReduceOptions& options) {
  return reduce(Function::Softmax, v, options);
}

View where(const Expression& condition, const Expression& x, const Expression& y) {
  return (Call() << condition << x << y).view(Function::Where);
}
View minimum(const Expression& x, const Expression& y) {
  return (Call() << x << y).view(Op::Minimum);
}
View maximum(const Expression& x, const Expression& y) {
  return (Call() << x << y).view(Op::Maximum);
}
View clip(const Expression& x, const std::optional<Expression>& low,
          const std::optional<Expression>& high) {
  return (Call() << x << low << high).view(Function::Clip);
}
View power(const Expression& x, std::int64_t k) {
  return (Call() << x << Token::integer(k)).view(Function::Power);
}
View arange(std::int64_t n) { return (Call() << Token::integer(n)).view(Function::Arange); }
View View::astype(DType dtype) const { return (Call() << *this << dtype).view(Function::AsType); }

View abs(const View& x) { return (Call() << x).view(Op::Absolute); }
View floor(const View& x) { return (Call() << x).view(Op::Floor); }
View ceil(const View& x) { return (Call() << x).view(Op::Ceil); }
View round(const View& x) { return (Call() << x).view(Op::Round); }
View isnan(const View& x) { return (Call() << x).view(Op::IsNan); }
View sqrt(const View& x) { return (Call() << x).view(Op::Sqrt); }
View exp(const View& x) { return (Call() << x).view(Op::Exp); }
View log(const View& x) { return (Call() << x).view(Op::Log); }
View operator~(const View& x) { return (Call() << x).view(Op::Invert); }

View detail::operate(const char* symbol, const Expression& a, const Expression& b) {
  const OpRow* row = find_operator(symbol, 2);
  if (row == nullptr) fail(ErrorKind::Value, "there is no operator ", symbol);
  return (Call() << a << b).view(row->op);
}

}  // namespace indexjit
