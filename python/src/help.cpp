#include "python/src/help.h"

#include "compiler/frontend/functions.h"
#include "compiler/ir/error.h"

namespace indexjit::python {
namespace {

constexpr const char* kGrammar =
    "compile(text, *, mode='raise', fill_value=0, wrap_negative=True, dialect=None, ordered=False, "
    "duplicates='auto', padding=None, copy=False, order='C', sparse_grad=None)\n--\n"
    R"(
A reusable plan for an expression such as 'x[i]', or a statement such as 'x[i] += v'.

The names in the text are the plan's parameters, in order of first appearance. The options are
those of `at` and of a view's verbs. The text is parsed, and never evaluated by Python:

    text        lines, each ended by ';' or a line break
    line        name := expression        names a value or a grouping
                target op expression      writes, where op is one of  =  +=  -=  *=  min=  max=
                expression, ...           the results, on the last line only
    target      a name, with any subscripts and .T
    expression  a name, a number, True, False or (expression)
                function(arguments), without a prefix such as np.
                x[items]  x.oindex[items]  x.vindex[items]  x.T  x.astype(float32)  g.prepare()
                the operators  +  -  *  /  //  %  **  <  <=  >  >=  ==  !=  &  |  ^  ~  <<  >>
    item        an expression, start:stop:step, ..., None, or a list of integers

)";

/// Breaks a long list into lines.
std::string wrapped(std::string list) {
  constexpr std::size_t kWidth = 80;
  for (std::size_t at = list.find(' ', kWidth); at != std::string::npos;
       at = list.find(' ', at + kWidth))
    list[at] = '\n';
  return list;
}

}  // namespace

const char* compile_help() {
  static const std::string help =
      text(kGrammar, "Functions: ", wrapped(list_callables(Spelling::Function)),
           "\nA grouping's attributes: ", list_callables(Spelling::Attribute));
  return help.c_str();
}

}  // namespace indexjit::python
