// Keeps LLVM's options out of its table for command lines.
//
// LLVM enters over 1,000 options there as the library loads. Nothing here parses a command line
// with it, and an option keeps its default value either way. So the linker sends the calls of
// `llvm::cl::Option::addArgument` here instead; see cmake/llvm.cmake.

// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming): the linker dictates the name.
extern "C" void __wrap__ZN4llvm2cl6Option11addArgumentEv(void* /*option*/) {}
