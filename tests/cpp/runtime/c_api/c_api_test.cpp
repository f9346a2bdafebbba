#include <thread>

#include "indexjit/indexjit_c.h"
#include "tests/cpp/api_support.h"

namespace {

#define EXPECT_OK(call) EXPECT_EQ(call, INDEXJIT_OK) << indexjit_last_error()
#define EXPECT_FAILS(status, words, call)     \
  EXPECT_EQ(call, INDEXJIT_##status##_ERROR); \
  EXPECT_THAT(indexjit_last_error(), HasSubstr(words))

template <class T>
struct Tensor : DLTensor {
  Tensor(std::vector<T> values, Indices extents = {})
      : DLTensor{}, items(std::move(values)), extents_(std::move(extents)) {
    if (extents_.empty()) extents_ = {std::ssize(items)};
    data = items.data();
    device = {kDLCPU, 0};
    ndim = static_cast<int>(extents_.size());
    dtype = {std::is_integral_v<T> ? kDLInt : kDLFloat, 8 * sizeof(T), 1};
    shape = extents_.data();
  }
  Tensor(const Tensor&) = delete;
  operator indexjit_value() const { return indexjit_tensor(this); }

  std::vector<T> items;

 private:
  Indices extents_;
};

struct CApi : testing::Test {
  ~CApi() override {
    indexjit_array_free(result);
    indexjit_plan_free(plan);
    indexjit_builder_free(b);
  }

  indexjit_status compile(const char* text, const indexjit_options* options = nullptr) {
    indexjit_plan_free(plan);
    return indexjit_compile(text, options, &plan);
  }
  indexjit_status finish(int verb, indexjit_node target, indexjit_node values = INDEXJIT_NO_NODE,
                         const indexjit_options* options = nullptr) {
    indexjit_plan_free(plan);
    return indexjit_builder_finish(b, verb, target, values, options, &plan);
  }
  indexjit_status read(const std::vector<indexjit_value>& arguments,
                       const indexjit_resources* resources = nullptr) {
    indexjit_array_free(result);
    return indexjit_plan_run(plan, arguments.data(), arguments.size(), resources, nullptr, &result);
  }
  indexjit_status write(const std::vector<indexjit_value>& arguments,
                        const DLTensor* out = nullptr) const {
    return indexjit_plan_run(plan, arguments.data(), arguments.size(), nullptr, out, nullptr);
  }
  [[nodiscard]] Floats values() const {
    if (result == nullptr) return {};
    return floats(ij::at(*indexjit_array_tensor(result)).get());
  }

  indexjit_node name(const char* text) const { return indexjit_build_parameter(b, text); }
  [[nodiscard]] indexjit_node integer(int64_t n) const {
    return indexjit_build_number(b, indexjit_integer(n));
  }
  [[nodiscard]] indexjit_node index(indexjit_node base, const std::vector<indexjit_node>& key,
                                    int how = INDEXJIT_INDEX) const {
    return indexjit_build_subscript(b, base, how, key.data(), key.size());
  }
  /// The status of finishing a new builder at the node that `make` gives.
  indexjit_status attempt(const std::function<indexjit_node(indexjit_node x)>& make) {
    indexjit_builder_free(std::exchange(b, indexjit_builder_new()));
    return finish(INDEXJIT_VERB_GET, make(name("x")));
  }

  indexjit_builder* b = indexjit_builder_new();
  indexjit_plan* plan = nullptr;
  indexjit_array* result = nullptr;
  Tensor<float> x{{0, 1, 2, 3, 4, 5}, {3, 2}};
  Tensor<int32_t> rows{{2, 0}};
};

TEST_F(CApi, TakesAPreparedGrouping) {
  Tensor<int64_t> labels{{1, -1, 1}};
  indexjit_grouping* g = nullptr;
  EXPECT_FAILS(INDEX, "label 1", indexjit_grouping_new(INDEXJIT_LABELS, &labels, 1, nullptr, &g));
  EXPECT_OK(indexjit_grouping_new(INDEXJIT_LABELS, &labels, -1, nullptr, &g));
  labels.items.assign(3, 0);
  EXPECT_EQ(indexjit_grouping_size(g), 2);
  EXPECT_OK(compile("sum(x, by=g)"));
  EXPECT_OK(read({x, indexjit_grouped(g)}));
  EXPECT_THAT(values(), ElementsAre(0, 0, 4, 6));
  indexjit_grouping_free(g);
}

TEST_F(CApi, BuildsCallsAndSeveralLines) {
  const indexjit_node data = name("x");
  const std::array arguments{data, integer(0)};
  const std::array<const char*, 2> keywords{nullptr, "axis"};
  const indexjit_node sums = indexjit_build_call(b, "sum", arguments.data(), keywords.data(), 2);
  const indexjit_node large = indexjit_build_arithmetic(b, INDEXJIT_OP_GREATER, data, integer(3));
  const std::array<indexjit_line, 3> lines{
      {{INDEXJIT_VERB_SUBTRACT, index(data, {name("rows")}), sums},
       {INDEXJIT_VERB_GET, sums, INDEXJIT_NO_NODE},
       {INDEXJIT_VERB_GET, index(data, {large}), INDEXJIT_NO_NODE}}};
  EXPECT_OK(indexjit_builder_finish_lines(b, lines.data(), lines.size(), nullptr, &plan));
  ASSERT_EQ(indexjit_plan_result_count(plan), 2);
  const std::array<indexjit_value, 2> given{x, rows};
  std::array<indexjit_array*, 2> results{};
  EXPECT_OK(indexjit_plan_run_all(plan, given.data(), given.size(), nullptr, results.data()));
  EXPECT_THAT(x.items, ElementsAre(-6, -8, 2, 3, -2, -4));
  result = results[0];
  EXPECT_THAT(values(), ElementsAre(6, 9));
  indexjit_array_free(std::exchange(result, results[1]));
  EXPECT_THAT(values(), ElementsAre(4, 5));
  EXPECT_FAILS(VALUE, "median",
               attempt([&](auto v) { return indexjit_build_call(b, "median", &v, nullptr, 1); }));
}

TEST_F(CApi, ReadsOnlyTheOptionsThatAnOlderHeaderHad) {
  indexjit_options options = indexjit_default_options();
  options.padding = 2;
  options.has_padding = 1;
  EXPECT_OK(compile("x[rows, 1]", &options));
  EXPECT_OK(read({x, rows}));
  EXPECT_THAT(values(), ElementsAre(0, 1));
  options.size = offsetof(indexjit_options, padding);
  EXPECT_OK(compile("x[rows, 1]", &options));
  EXPECT_OK(read({x, rows}));
  EXPECT_THAT(values(), ElementsAre(5, 1));
}

TEST_F(CApi, TakesEverySizeOfOptionsThatTheFirstHeaderAllowed) {
  constexpr size_t kFirst = offsetof(indexjit_options, padding);
  indexjit_options options = indexjit_default_options();
  for (options.size = kFirst; options.size <= sizeof options; ++options.size)
    EXPECT_OK(compile("x", &options));
  options.size = kFirst - 1;
  EXPECT_FAILS(VALUE, "sizeof", compile("x", &options));
}

TEST_F(CApi, ReadsIntoANewArrayOrAGivenOne) {
  EXPECT_OK(compile("x[rows] * scale"));
  EXPECT_EQ(indexjit_plan_parameter_count(plan), 3);
  EXPECT_STREQ(indexjit_plan_parameter(plan, 1), "rows");
  EXPECT_EQ(indexjit_plan_parameter(plan, 3), nullptr);
  EXPECT_OK(read({x, rows, indexjit_float(0.5)}));
  EXPECT_THAT(values(), ElementsAre(2, 2.5, 0, 0.5));
  EXPECT_THAT(std::span(indexjit_array_tensor(result)->strides, 2), ElementsAre(2, 1));
  const Tensor<float> out(Floats(4), {2, 2});
  EXPECT_OK(write({x, rows, indexjit_integer(2)}, &out));
  EXPECT_THAT(out.items, ElementsAre(8, 10, 0, 2));
}

TEST_F(CApi, HonoursStridesAndOffsets) {
  Indices strides{-2, 1};
  x.strides = strides.data();
  x.byte_offset = 16;
  EXPECT_OK(compile("x[rows, 1] += 10"));
  EXPECT_OK(write({x, rows}));
  EXPECT_THAT(x.items, ElementsAre(0, 11, 2, 3, 4, 15));
}

TEST_F(CApi, MovesTypesThatItCannotComputeWith) {
  x.dtype.lanes = 2;
  x.ndim = 1;
  EXPECT_OK(compile("x[rows]"));
  ASSERT_EQ(read({x, rows}), INDEXJIT_OK);
  const DLTensor& y = *indexjit_array_tensor(result);
  EXPECT_EQ(std::memcmp(&y.dtype, &x.dtype, sizeof y.dtype), 0);
  EXPECT_THAT(std::span(static_cast<float*>(y.data), 4), ElementsAre(4, 5, 0, 1));
}

TEST_F(CApi, DescribesPreparesAndExplainsWithoutRunning) {
  EXPECT_OK(compile("x[rows, None]"));
  rows.items[0] = 99;
  const indexjit_value arguments[] = {x, rows};
  indexjit_description type;
  EXPECT_OK(indexjit_plan_describe(plan, arguments, 2, nullptr, &type));
  EXPECT_THAT(std::span(type.shape, type.rank), ElementsAre(2, 1, 2));
  EXPECT_EQ(type.dtype.code, kDLFloat);
  EXPECT_EQ(type.dtype.bits, 32);

  indexjit_cache_counts counts;
  EXPECT_OK(indexjit_cache_clear(1));
  EXPECT_OK(indexjit_plan_prepare(plan, arguments, 2, nullptr));
  EXPECT_OK(indexjit_cache_info(&counts));
  EXPECT_GT(counts.compiles, 0);

  char* text = nullptr;
  EXPECT_OK(indexjit_plan_explain(plan, arguments, 2, nullptr, INDEXJIT_STAGE_SOURCE, 0, &text));
  EXPECT_THAT(text, HasSubstr("define"));
  indexjit_text_free(text);
  EXPECT_FAILS(VALUE, "stage", indexjit_plan_explain(plan, arguments, 2, nullptr, 3, 0, &text));
  EXPECT_EQ(text, nullptr);
}

TEST_F(CApi, ReportsEachKindOfErrorToItsOwnThread) {
  EXPECT_FAILS(VALUE, "expected", compile("x[i"));
  EXPECT_EQ(plan, nullptr);
  EXPECT_OK(compile("x[rows // n] * 1"));
  EXPECT_FAILS(ZERO_DIVISION, "zero", read({x, rows, indexjit_integer(0)}));
  EXPECT_FAILS(TYPE, "takes 3 arguments", read({x}));
  EXPECT_FAILS(TYPE, "exactly one of", write({x, rows, indexjit_integer(1)}));
  EXPECT_OK(compile("x[i] = v"));
  EXPECT_FAILS(TYPE, "no result", read({x, rows, rows}));
  EXPECT_FAILS(OVERFLOW, "", write({rows, indexjit_integer(0), indexjit_integer(1L << 40)}));
  EXPECT_FAILS(INDEX, "index 3", write({x, indexjit_integer(3), indexjit_float(1)}));
  std::thread([] { EXPECT_STREQ(indexjit_last_error(), ""); }).join();
}

TEST_F(CApi, RefusesNullsAndMalformedTensors) {
  EXPECT_FAILS(VALUE, "text is null", compile(nullptr));
  EXPECT_FAILS(VALUE, "plan is null", read({}));
  EXPECT_FAILS(VALUE, "plan is null", indexjit_compile("x", nullptr, nullptr));
  EXPECT_OK(compile("x"));
  EXPECT_FAILS(VALUE, "arguments is null", indexjit_plan_prepare(plan, nullptr, 1, nullptr));
  EXPECT_FAILS(VALUE, "tensor is null", read({indexjit_tensor(nullptr)}));
  EXPECT_FAILS(VALUE, "kind", read({{.kind = 9}}));
  const auto changed = [&](auto change) {
    DLTensor tensor = x;
    change(tensor);
    return read({indexjit_tensor(&tensor)});
  };
  EXPECT_FAILS(VALUE, "shape", changed([](DLTensor& t) { t.shape = nullptr; }));
  EXPECT_FAILS(VALUE, "shape", changed([](DLTensor& t) { t.ndim = -1; }));
  EXPECT_FAILS(VALUE, "null pointer", changed([](DLTensor& t) { t.data = nullptr; }));
  EXPECT_FAILS(TYPE, "4 bits", changed([](DLTensor& t) { t.dtype.bits = 4; }));
  EXPECT_FAILS(TYPE, "device", changed([](DLTensor& t) { t.device.device_type = kDLMetal; }));
}

TEST_F(CApi, TakesLargerOptionsOnlyIfTheyAskForNothingNew) {
  struct {
    indexjit_options options = indexjit_default_options();
    int64_t later = 0;
  } grown;
  grown.options.size = sizeof grown;
  EXPECT_OK(compile("x", &grown.options));
  grown.options.mode = 4;
  EXPECT_FAILS(VALUE, "mode", compile("x", &grown.options));
  grown.later = 1;
  EXPECT_FAILS(VALUE, "lacks", compile("x", &grown.options));
  grown.options.size = 0;
  EXPECT_FAILS(VALUE, "sizeof", compile("x", &grown.options));
}

TEST_F(CApi, UsesTheHostsMemoryAndThreads) {
  static int blocks = 0, loops = 0;
  auto host = std::make_unique<indexjit_resources>(
      indexjit_resources{.size = sizeof(indexjit_resources),
                         .user = &blocks,
                         .allocate =
                             [](void* user, size_t bytes, DLDevice device) {
                               EXPECT_EQ(device.device_type, kDLCPU);
                               ++*static_cast<int*>(user);
                               return std::aligned_alloc(64, (bytes + 63) / 64 * 64);
                             },
                         .release =
                             [](void* user, void* memory, size_t, DLDevice) {
                               --*static_cast<int*>(user);
                               std::free(memory);
                             },
                         .parallel_for =
                             [](void*, int64_t count, void (*task)(void*, int64_t), void* closure) {
                               for (++loops; count-- > 0;) task(closure, count);
                             },
                         .threads = 4});
  const Tensor<int32_t> many(std::vector(500'000, 1));
  EXPECT_OK(compile("x[i, 1]"));
  EXPECT_OK(read({x, many}, host.get()));
  host.reset();  // The result must not need the struct.
  EXPECT_EQ(values(), Floats(500'000, 3));
  EXPECT_EQ(blocks, 1);
  EXPECT_GT(loops, 0);
  const indexjit_resources exhausted{
      .size = sizeof exhausted, .allocate = [](void*, size_t, DLDevice) -> void* { return {}; }};
  EXPECT_FAILS(MEMORY, "allocate", read({x, rows}, &exhausted));
  EXPECT_EQ(blocks, 0);
}

TEST_F(CApi, SetsThreadsAndTheLogSink) {
  int32_t before = 0;
  EXPECT_OK(indexjit_get_num_threads(&before));
  EXPECT_OK(indexjit_set_num_threads(5));
  EXPECT_EQ(ij::get_num_threads(), 5);
  EXPECT_FAILS(VALUE, "threads", indexjit_set_num_threads(0));
  EXPECT_OK(indexjit_set_num_threads(before));

  std::string log;
  const indexjit_log_sink sink = [](void* user, int32_t level, const char* message) {
    EXPECT_EQ(level, INDEXJIT_LOG_INFO);
    *static_cast<std::string*>(user) += message;
  };
  const UseTier tier(ij::Tier::Jit);
  EXPECT_OK(indexjit_cache_clear(1));
  EXPECT_OK(indexjit_set_log_sink(sink, &log, INDEXJIT_LOG_INFO));
  EXPECT_OK(compile("x[rows]"));
  EXPECT_OK(read({x, rows}));
  EXPECT_OK(indexjit_set_log_sink(nullptr, nullptr, INDEXJIT_LOG_INFO));
  EXPECT_THAT(log, HasSubstr("compiled"));
}

using CBuilder = CApi;

TEST_F(CBuilder, MakesWhatTheTextWould) {
  indexjit_options options = indexjit_default_options();
  options.mode = INDEXJIT_MODE_FILL;
  options.fill_value = indexjit_float(7);
  const indexjit_node table = name("x");
  const indexjit_node reversed = indexjit_build_slice(b, 0, 0, integer(-1));
  const indexjit_node next = indexjit_build_arithmetic(b, INDEXJIT_OP_ADD, name("i"), integer(1));
  const indexjit_node picked = index(index(table, {next, reversed}),
                                     {indexjit_build_ellipsis(b), indexjit_build_new_axis(b)});
  const indexjit_node scaled = indexjit_build_arithmetic(
      b, INDEXJIT_OP_MULTIPLY, indexjit_build_negate(b, indexjit_build_transpose(b, picked)),
      indexjit_build_number(b, indexjit_float(0.5)));
  EXPECT_OK(finish(INDEXJIT_VERB_GET, scaled, INDEXJIT_NO_NODE, &options));
  EXPECT_OK(read({x, rows}));
  const Floats built = values();
  EXPECT_THAT(built, ElementsAre(-3.5, -1.5, -3.5, -1));
  EXPECT_OK(compile("-x[i + 1, ::-1][..., None].T * 0.5", &options));
  EXPECT_OK(read({x, rows}));
  EXPECT_EQ(values(), built);
}

TEST_F(CBuilder, MakesWritesAndGradientsFromOneTree) {
  const int64_t axes[] = {1, 0};
  const indexjit_node turned = indexjit_build_permute(b, name("x"), axes, 2);
  const indexjit_node target = index(turned, {integer(1), name("i")}, INDEXJIT_OINDEX);
  const Tensor<float> v({10, 20});
  EXPECT_OK(finish(INDEXJIT_VERB_ADD, target, name("v")));
  EXPECT_OK(write({x, rows, v}));
  EXPECT_THAT(x.items, ElementsAre(0, 21, 2, 3, 4, 15));
  EXPECT_OK(finish(INDEXJIT_VERB_GRAD, target, name("v")));
  EXPECT_OK(read({x, rows, v}));
  EXPECT_THAT(values(), ElementsAre(0, 20, 0, 0, 0, 10));
  const Tensor<float> out(Floats(6, 9), {3, 2});
  EXPECT_OK(write({x, rows, v}, &out));
  EXPECT_EQ(out.items, values());
}

TEST_F(CBuilder, ReportsItsFirstMistake) {
  using Node = indexjit_node;
  EXPECT_FAILS(VALUE, "no node 77", attempt([&](Node x) { return index(index(x, {77}), {-5}); }));
  EXPECT_FAILS(VALUE, "got none", attempt([&](Node x) { return index(x, {INDEXJIT_NO_NODE}); }));
  EXPECT_FAILS(VALUE, "indexing", attempt([&](Node x) { return index(x, {}, 3); }));
  EXPECT_FAILS(VALUE, "name is null", attempt([&](Node) { return name(nullptr); }));
  EXPECT_FAILS(TYPE, "only be an index", attempt([&](Node) { return indexjit_build_ellipsis(b); }));
  EXPECT_FAILS(TYPE, "tensor", attempt([&](Node) { return indexjit_build_number(b, rows); }));
  EXPECT_OK(attempt([](Node x) { return x; }));
  EXPECT_FAILS(TYPE, "needs them", finish(INDEXJIT_VERB_SET, name("x")));
  EXPECT_FAILS(TYPE, "written to",
               finish(INDEXJIT_VERB_SET, indexjit_build_negate(b, name("x")), integer(1)));
  EXPECT_EQ(indexjit_build_ellipsis(nullptr), INDEXJIT_NO_NODE);
  EXPECT_FAILS(MEMORY, "null", indexjit_builder_finish(nullptr, 0, 0, 0, nullptr, &plan));
}

TEST_F(CBuilder, StopsTreesThatAreTooLongOrDoubleAtEachStep) {
  const auto repeat = [&](int steps, auto step) {
    return attempt([&](indexjit_node node) {
      while (steps-- > 0) node = step(node);
      return node;
    });
  };
  EXPECT_FAILS(VALUE, "1,024 links", repeat(1025, [&](int node) { return index(node, {}); }));
  EXPECT_FAILS(VALUE, "terms", repeat(60, [&](int node) { return index(node, {node}); }));
}

}  // namespace
