// The docstring of `compile`, which has the grammar of a plan's text.
#pragma once

namespace indexjit::python {

const char* compile_help();

}  // namespace indexjit::python
