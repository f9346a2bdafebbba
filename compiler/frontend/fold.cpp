#include "compiler/frontend/fold.h"

#include "compiler/frontend/stores.h"

namespace indexjit {
namespace {

void fold_lines(Folding& folding) {
  const Source& source = folding.source;
  const std::span<const Token> postfix = source.postfix;
  Writes writes(folding);
  std::vector<Phrase> expressions;
  for (const Phrase line : inputs_of(postfix, postfix.size())) {
    const Token& token = postfix[line.end - 1];
    if (token.type == Token::Type::Define) {
      folding.definitions.push_back({line.begin, line.end - 1});
    } else if (token.type == Token::Type::Write) {
      const std::vector<Phrase> sides = inputs_of(postfix, line.end);
      writes.add(sides[0], sides[1], static_cast<Verb>(token.detail), token.value != 0);
    } else {
      expressions.push_back(line);
    }
  }
  std::vector<int> values;
  for (const Phrase expression : expressions) values.push_back(fold_result(folding, expression));
  Pipeline& pipeline = folding.pipeline;
  pipeline.results = writes.finish();
  if (source.copy && !values.empty() && !source.all_results) {  // Nobody gets the copies.
    for (const int copy : std::exchange(pipeline.results, {}))
      pipeline.buffers[copy].use = Buffer::Use::Scratch;
  }
  if (!values.empty()) pipeline.first_returned = static_cast<int>(pipeline.results.size());
  pipeline.results.insert(pipeline.results.end(), values.begin(), values.end());
}

}  // namespace

Pipeline fold(Source source) {
  const std::size_t end = source.postfix.size();
  check_tokens(end);
  Folding folding{.source = source, .pipeline = {.variables = source.variables}};
  std::vector<Buffer>& buffers = folding.pipeline.buffers;
  buffers.reserve(source.operands.size() + 1);
  for (OperandType& operand : source.operands) buffers.push_back({.type = std::move(operand)});
  if (source.out) buffers.push_back({.type = *source.out, .use = Buffer::Use::Out});
  if (has_lines(source.postfix)) {
    fold_lines(folding);
  } else if (source.verb == Verb::Get) {
    folding.pipeline.results = {fold_result(folding, {0, end})};
  } else {
    const std::size_t split = expression_start(source.postfix, end);
    Writes writes(folding);
    writes.add({0, split}, {split, end}, source.verb, false);
    folding.pipeline.results = writes.finish();
  }
  return std::move(folding.pipeline);
}

}  // namespace indexjit
