// Makes IR from a plan's text, so that a test of a pass can state what goes in and what comes out.
#pragma once

#include <gmock/gmock.h>

#include "compiler/export/argument_type.h"
#include "compiler/frontend/parser.h"
#include "compiler/ir/print.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/steps.h"

namespace indexjit {

/// A plan with a C-ordered type such as "x:f32[4,3]" for each name, in order of appearance. Any
/// further types are those of upstreams.
class Example {
 public:
  Example(std::string_view text, const std::vector<std::string>& types, Rules rules = {})
      : parsed_(parse(text, rules, false)),
        source{.postfix = parsed_.postfix, .verb = parsed_.verb} {
    for (const std::string& each : types) {
      const exported::ArgumentType type = exported::parse_argument_type(each);
      Shape shape;
      for (const exported::Extent& extent : type.extents) shape.emplace_back(std::get<0>(extent));
      source.operands.push_back(dense(type.dtype, shape));
      names.push_back(type.name);
    }
  }

  [[nodiscard]] Pipeline folded() const { return fold(source); }
  /// The statement of the last step, as the fold leaves it.
  [[nodiscard]] Statement statement() const {
    Pipeline pipeline = folded();
    return take_steps(pipeline).back().statement;
  }

  /// Each begins with a line break, as a raw string does that starts on a line of its own.
  [[nodiscard]] std::string show(const Pipeline& pipeline) const {
    return "\n" + print(pipeline, names);
  }
  [[nodiscard]] std::string show(const Statement& statement) const {
    return "\n" + print(statement, buffer_names(folded(), names));
  }

 private:
  Parsed parsed_;

 public:
  Source source;
  std::vector<std::string> names;
};

}  // namespace indexjit
