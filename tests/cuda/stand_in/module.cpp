#include "tests/cuda/stand_in/module.h"

#include <dlfcn.h>
#include <elf.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>
#include <vector>

#include "tests/cuda/stand_in/fault.h"

namespace stand_in {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEpilogue = R"(
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[],
    __start_stand_in_shared[], __stop_stand_in_shared[];
char stand_in_anchor __attribute__((section("stand_in_shared"), used));
extern "C" __global__ void stand_in_call(void (*kernel)(Params), const Params* p) { kernel(*p); }
extern "C" __global__ const void* const stand_in_layout[] = {
    __ehdr_start, _end, __start_stand_in_shared, __stop_stand_in_shared, (void*)sizeof(Params)};
)";

constexpr const char* kSanitizers =
    "-fsanitize=kernel-address,alignment,bounds,bool,shift,signed-integer-overflow,"
    "integer-divide-by-zero,float-cast-overflow";

struct Mutation {
  std::string original, replacement;
  int applied = 0;
} mutation;

/// The source follows the ELF file, whose last part is a table of headers; or it follows PTX.
std::string source_of(const void* cubin, int architecture) {
  if (const auto* ptx = static_cast<const char*>(cubin); std::strncmp(ptx, "//", 2) == 0) {
    const char* target = std::strstr(ptx, ".target sm_");
    require(
        target != nullptr && std::strtol(std::strchr(target, '_') + 1, nullptr, 10) <= architecture,
        kNoBinaryForGpu, "the PTX is for a later architecture");
    return ptx + std::strlen(ptx) + 1;
  }
  Elf64_Ehdr header;
  std::memcpy(&header, cubin, sizeof header);
  require(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_CUDA,
          kInvalidImage, "the image is not a CUBIN");
  const int built_for = static_cast<int>(
      (header.e_ident[EI_ABIVERSION] >= 8 ? header.e_flags >> 8 : header.e_flags) & 0xff);
  require(built_for / 10 == architecture / 10 && built_for <= architecture, kNoBinaryForGpu,
          "the CUBIN is for another architecture");
  return static_cast<const char*>(cubin) +
         std::max(header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize,
                  header.e_phoff + std::size_t{header.e_phnum} * header.e_phentsize);
}

void run(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  require(posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0 &&
              waitpid(child, &status, 0) == child && status == 0,
          kInvalidImage, "the host's compiler refused the kernel");
}

/// Libraries are kept by the hash of their source, since compiling takes most of a test's time.
fs::path build(const std::string& kernels) {
  std::string source;
  std::getline(std::ifstream(STAND_IN_SHIM), source, '\0');
  source += kernels + kEpilogue;
  const fs::path stem =
      fs::path(STAND_IN_CACHE) / std::to_string(std::hash<std::string>{}(source + kSanitizers));
  fs::path library = stem.string() + ".so";
  if (fs::exists(library)) return library;
  fs::create_directories(stem.parent_path());
  const std::string own = stem.string() + "-" + std::to_string(getpid());
  std::ofstream(own + ".cpp") << source;
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&build), &self);
  run({STAND_IN_COMPILER,
       "-std=c++17",
       "-O0",
       "-w",
       "-pipe",
       "-shared",
       "-fPIC",
       "-fvisibility=hidden",
       "-fno-exceptions",
       "-ffp-contract=off",
       "-fno-strict-aliasing",
       kSanitizers,
       "-fno-sanitize-recover=undefined,float-cast-overflow",
       "--param=asan-instrumentation-with-call-threshold=0",
       "-nostdlib",
       own + ".cpp",
       self.dli_fname,
       "-lubsan",
       "-o",
       own + ".so"});
  fs::rename(own + ".cpp", stem.string() + ".cpp");
  fs::rename(own + ".so", library);
  return library;
}

}  // namespace

Module* load_module(const void* cubin, int device, int architecture) {
  std::string source = source_of(cubin, architecture);
  const std::size_t at = source.find(mutation.original);
  if (!mutation.original.empty() && at != std::string::npos) {
    source.replace(at, mutation.original.size(), mutation.replacement);
    ++mutation.applied;
  }
  void* library = dlopen(build(source).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Fault{kInvalidImage, dlerror()};  // NOLINT(concurrency-mt-unsafe)
  char* const* layout = static_cast<char**>(dlsym(library, "stand_in_layout"));
  constexpr std::size_t kMaxParameters = 32764, kMaxShared = 48 << 10;
  const Module module{
      .device = device,
      .library = library,
      .call = reinterpret_cast<decltype(Module::call)>(dlsym(library, "stand_in_call")),
      .parameter_bytes = reinterpret_cast<std::size_t>(layout[4]),
      .image = {layout[0], layout[1]},
      .shared = {layout[2], layout[3]}};
  require(module.parameter_bytes <= kMaxParameters, kInvalidImage, "too many parameters");
  require(module.shared.size() <= kMaxShared, kInvalidImage, "too much shared memory");
  return new Module(module);
}

Function* find_function(const Module& module, const char* name) {
  void* address = dlsym(module.library, name);
  require(address != nullptr, kNotFound, "the module has no such kernel");
  return new Function{&module, address, name};
}

int mutate(std::string original, std::string replacement) {
  return std::exchange(mutation, {std::move(original), std::move(replacement)}).applied;
}

}  // namespace stand_in
