// Other libraries' types as arrays, through small imitations of Eigen's and of `std::mdspan`.
#include <algorithm>
#include <ranges>

#include "tests/cpp/api_support.h"

namespace {

/// Owns its elements, as `Eigen::Matrix` does, and has the inner and outer strides.
template <bool kRowMajor>
struct Matrix {
  enum { IsRowMajor = kRowMajor, IsVectorAtCompileTime = 0 };
  Floats elements;
  std::ptrdiff_t height, width;

  [[nodiscard]] float* data() { return elements.data(); }
  [[nodiscard]] const float* data() const { return elements.data(); }
  [[nodiscard]] std::ptrdiff_t rows() const { return height; }
  [[nodiscard]] std::ptrdiff_t cols() const { return width; }
  [[nodiscard]] std::ptrdiff_t innerStride() const { return 1; }
  [[nodiscard]] std::ptrdiff_t outerStride() const { return kRowMajor ? width : height; }
};

/// Borrows a row or a column, as `Eigen::Block` does, and has the strides of rows and columns.
struct Line {
  enum { IsVectorAtCompileTime = 1 };
  float* first;
  int height, width, down, across;

  [[nodiscard]] float* data() const { return first; }
  [[nodiscard]] int rows() const { return height; }
  [[nodiscard]] int cols() const { return width; }
  [[nodiscard]] int rowStride() const { return down; }
  [[nodiscard]] int colStride() const { return across; }
};

template <class T, std::size_t kRank, class Reference = T&>
struct Mdspan {
  using reference = Reference;
  T* first;
  std::array<std::size_t, kRank> extents, strides;

  [[nodiscard]] static constexpr std::size_t rank() { return kRank; }
  [[nodiscard]] T* const& data_handle() const { return first; }
  [[nodiscard]] std::size_t extent(std::size_t axis) const { return extents[axis]; }
  [[nodiscard]] std::size_t stride(std::size_t axis) const {
    static_assert(kRank > 0);
    return strides[axis];
  }
};

static_assert(std::is_convertible_v<Mdspan<float, 1>, ij::ArrayRef>);
static_assert(!std::is_convertible_v<Mdspan<float, 1, float>, ij::ArrayRef>, "It computes them.");
static_assert(!std::is_convertible_v<std::array<std::string, 2>, ij::ArrayRef>);

TEST(Adapters, TakeAStdArrayAsDataIndexMaskAndOut) {
  std::array<float, 3> x{1, 2, 3};
  const std::array<std::size_t, 2> i{2, 0};
  std::array<float, 2> out{};
  ij::at(x)[i].get(out);
  EXPECT_THAT(out, ElementsAre(3, 1));
  ij::at(x)[std::array{true, false, true}].set(std::array{7, 8});
  EXPECT_THAT(x, ElementsAre(7, 2, 8));
  EXPECT_THAT(floats(*ij::compile("x[i]")(x, i)), ElementsAre(8, 7));
  EXPECT_RAISES(Value, "read-only", ij::at(i).set(0));
  EXPECT_THAT(ij::at(std::array<float, 0>{}).shape(), ElementsAre(0));
}

TEST(Adapters, TakeShapesAndStridesOfAnyIntegers) {
  const Floats x{0, 1, 2, 3, 4, 5};
  const std::vector<std::size_t> shape{2, 3};
  const std::array<int, 2> strides{4, 8};
  EXPECT_THAT(ij::ArrayRef(x.data(), {x.size() / 3, 3}).shape(), ElementsAre(2, 3));
  EXPECT_THAT(ij::ArrayRef(x.data(), {x.size()}).shape(), ElementsAre(6));
  EXPECT_THAT(ij::ArrayRef(x.data(), {3}, {2 * sizeof(float)}).strides(), ElementsAre(8));
  EXPECT_THAT(floats(ij::at({x.data(), shape, strides})[1].get()), ElementsAre(1, 3, 5));
  EXPECT_THAT(ij::ArrayRef(x.data(), ij::i32, std::span(shape)).strides(), ElementsAre(12, 4));
  EXPECT_THAT(ij::ArrayRef(x.data(), {shape.begin(), shape.end()}).shape(), ElementsAre(2, 3));
  EXPECT_THAT(ij::ArrayRef(x.data(), {}).shape(), ElementsAre());
  EXPECT_RAISES(Value, "negative size", ij::ArrayRef(x.data(), {SIZE_MAX}));
}

TEST(Adapters, TakeMatricesInEitherOrder) {
  Matrix<false> by_columns{.elements = {0, 3, 1, 4, 2, 5}, .height = 2, .width = 3};
  const Matrix<true> by_rows{.elements = {0, 1, 2, 3, 4, 5}, .height = 2, .width = 3};
  EXPECT_THAT(floats(ij::at(by_columns)[1].get()), ElementsAre(3, 4, 5));
  EXPECT_THAT(floats(ij::at(by_rows)[1].get()), ElementsAre(3, 4, 5));
  ij::compile("x[i] += v")(by_columns, Indices{1, 1}, by_rows);
  EXPECT_THAT(by_columns.elements, ElementsAre(0, 6, 1, 9, 2, 12));
  EXPECT_RAISES(Value, "read-only", ij::at(by_rows).set(0));
}

TEST(Adapters, GiveRowsAndColumnsOneAxisAndWriteThroughTemporaryOnes) {
  Floats x{0, 1, 2, 3, 4, 5};
  ij::at(Line{.first = &x[1], .height = 1, .width = 3, .down = 1, .across = 2})[2].set(9);
  ij::at(Line{.first = &x[2], .height = 2, .width = 1, .down = 1, .across = 2})[1].set(8);
  EXPECT_THAT(x, ElementsAre(0, 1, 2, 8, 4, 9));
}

TEST(Adapters, TakeMdspansOfAnyRankAndLayout) {
  Floats x{0, 1, 2, 3, 4, 5, 6, 7};
  const Mdspan<float, 3> left{.first = x.data(), .extents = {2, 2, 2}, .strides = {1, 2, 4}};
  EXPECT_THAT(floats(ij::at(left)[1].get()), ElementsAre(1, 5, 3, 7));
  ij::at(left)(0, 1).set(-1);
  EXPECT_THAT(x, ElementsAre(0, 1, -1, 3, 4, 5, -1, 7));
  const ij::ArrayRef one = Mdspan<const float, 0>{.first = &x[3]};
  EXPECT_THAT(floats(ij::at(one).get()), ElementsAre(3));
  EXPECT_TRUE(one.read_only());
  EXPECT_RAISES(
      Value, "too large",
      ij::ArrayRef(Mdspan<float, 1>{.first = x.data(), .extents = {2}, .strides = {1UL << 62}}));
}

TEST(Adapters, LeaveATypeItsOwnConversion) {
  struct Flat : Matrix<true> {
    operator ij::ArrayRef() const { return elements; }
  };
  const Flat flat{{.elements = {0, 1, 2, 3}, .height = 2, .width = 2}};
  EXPECT_THAT((ij::at(flat) + flat).shape(), ElementsAre(4));
}

TEST(Temporaries, AreTakenOverIfTheyOwnTheirElements) {
  const auto view_of_dead = [](auto items) {
    const ij::View view = ij::at(std::move(std::as_const(items)));  // NOLINT(*-move-const-arg)
    std::ranges::fill(items, 0);
    return floats(view.get());
  };
  EXPECT_THAT(view_of_dead(Floats{1, 2}), ElementsAre(1, 2));
  EXPECT_THAT(view_of_dead(std::array{1.0F, 2.0F}), ElementsAre(1, 2));
  const ij::View matrix = ij::at(Matrix<false>{.elements = {0, 2, 1, 3}, .height = 2, .width = 2});
  const Floats in_its_place{9, 9, 9, 9};
  EXPECT_THAT(floats(matrix.get()), ElementsAre(0, 1, 2, 3));
}

TEST(Temporaries, LiveAsLongAsTheirValues) {
  bool freed = false;
  Floats memory{1, 2, 3};
  const auto result = [&] {
    freed = false;
    return std::optional(ij::Array({memory.data(), [&](void*) { freed = true; }}, ij::f32, {3}));
  };
  const auto sum_while_alive = [&](const auto& make_range) {
    float sum = 0;
    for (const float value : make_range()) sum += freed ? 0 : value;
    return freed ? sum : -1;
  };
  EXPECT_EQ(sum_while_alive([&] { return result().value().values<float>(); }), 6);
  EXPECT_EQ(sum_while_alive([&] { return result()->values<float>(); }), 6);
  EXPECT_EQ(sum_while_alive([&] { return result()->values<float>().subspan(1); }), 5);
  EXPECT_EQ(sum_while_alive([&] { return result()->values<float>().first(2).last(1); }), 2);
}

TEST(Temporaries, GiveValuesThatServeAsASpan) {
  const auto deduced = []<class T>(std::span<T> items) { return items.size(); };
  const auto constant = [](std::span<const float> items) { return items.back(); };
  EXPECT_EQ(deduced(counting({3}).values<float>()), 3U);
  EXPECT_EQ(constant(counting({3}).values<float>()), 2);
  EXPECT_EQ(*std::ranges::max_element(counting({3}).values<float>()), 2);
  auto values = counting({3}).values<float>();
  const std::span<float> plain = values;
  values = plain.subspan(1);
  EXPECT_THAT(values, ElementsAre(1, 2));
  EXPECT_THAT(floats(ij::at(values).get()), ElementsAre(1, 2));
}

static_assert(std::ranges::view<decltype(counting({}).values<float>())>);
// A loop over one of these would outlive a reference.
static_assert(!std::is_reference_v<decltype(counting({}).shape())>);
static_assert(!std::is_reference_v<decltype(counting({}).strides())>);

TEST(Temporaries, GiveParametersThatOutliveThePlan) {
  // As in release 0.1.0, this is one function, and gives a reference.
  const std::vector<std::string>& (ij::Plan::*member)() const = &ij::Plan::parameters;
  const std::vector<std::string>* names = &(ij::compile("table[rows]").*member)();
  EXPECT_THAT(*names, ElementsAre("table", "rows"));
  EXPECT_EQ(names, &ij::compile("table + rows").parameters());
  EXPECT_THAT(ij::compile("rows + table").parameters(), ElementsAre("rows", "table"));
}

}  // namespace
