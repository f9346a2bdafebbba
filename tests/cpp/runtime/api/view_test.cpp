#include "tests/cpp/api_support.h"

namespace {

using Views = InEachTier;
RUN_IN_EACH_TIER(Views);

TEST_P(Views, ReadAChainOfSelectsSlicesAndIndices) {
  const Indices rows{2, -3};
  const ij::Array y = ij::at(counting({2, 2, 3, 4}))(ij::all, 0, rows, ij::slice(1, {}, 2)).get();
  EXPECT_THAT(y.shape(), ElementsAre(2, 2, 2));
  EXPECT_THAT(floats(y), ElementsAre(9, 11, 1, 3, 33, 35, 25, 27));
}

TEST_P(Views, ComposeAndReorderAxes) {
  const ij::View x = ij::at(counting({2, 3}));
  EXPECT_THAT(floats(x.transpose()[Indices{2, 0}][ij::slice({}, {}, -1)].get()),
              ElementsAre(0, 3, 2, 5));
  EXPECT_THAT(x(ij::ellipsis, ij::newaxis).permute({2, -2, 0}).shape(), ElementsAre(1, 3, 2));
  EXPECT_THAT(floats(x.oindex({Indices{1, 0}, Indices{0, 2}}).get()), ElementsAre(3, 5, 0, 2));
  EXPECT_THAT(floats(x.vindex({ij::all, Indices{2, 0}}).get()), ElementsAre(2, 5, 0, 3));
  EXPECT_THAT(x(1, 2).get().shape(), ElementsAre());
}

TEST_P(Views, FollowTheChosenDialect) {
  const auto read = [](ij::Dialect dialect) {
    return floats(
        ij::at(counting({2, 2, 3}), {.dialect = dialect})(1, ij::all, Indices{2, 0}).get());
  };
  EXPECT_THAT(read(ij::Dialect::Auto), ElementsAre(8, 11, 6, 9));
  EXPECT_THAT(read(ij::Dialect::Torch), ElementsAre(8, 6, 11, 9));
}

TEST_P(Views, ApplyEachModeToIndicesOutsideTheAxis) {
  const auto read = [](ij::ViewOptions options) {
    return floats(ij::at(Floats{10, 20, 30}, options)[Indices{-1, 4}].get());
  };
  EXPECT_THAT(read({.mode = ij::Mode::Wrap}), ElementsAre(30, 20));
  EXPECT_THAT(read({.mode = ij::Mode::Clip}), ElementsAre(30, 30));
  EXPECT_THAT(read({.mode = ij::Mode::Fill, .fill_value = 0.5}), ElementsAre(30, 0.5));
  EXPECT_THAT(read({.mode = ij::Mode::Fill, .wrap_negative = false}), ElementsAre(0, 0));
  EXPECT_RAISES(Index, "index 4", read({}));
}

TEST_P(Views, SelectAndWriteThroughMasks) {
  const std::array mask{true, false, true};
  const ij::Array x = counting({3, 2});
  const ij::View chosen = ij::at(x)[std::span(mask)];
  EXPECT_THAT(chosen.shape(), ElementsAre(2, 2));
  EXPECT_THAT(floats(chosen.get()), ElementsAre(0, 1, 4, 5));
  chosen.set(-1);
  EXPECT_THAT(floats(x), ElementsAre(-1, -1, 2, 3, -1, -1));
}

TEST_P(Views, CombineDuplicatesUnderEachVerb) {
  const auto write = [](auto verb) {
    Floats x{3, 3, 3};
    (ij::at(x)[Indices{2, 0, 2}].*verb)(Floats{5, 1, 2}, {});
    return x;
  };
  EXPECT_THAT(write(&ij::View::set), ElementsAre(1, 3, 2));
  EXPECT_THAT(write(&ij::View::add), ElementsAre(4, 3, 10));
  EXPECT_THAT(write(&ij::View::multiply), ElementsAre(3, 3, 30));
  EXPECT_THAT(write(&ij::View::min), ElementsAre(1, 3, 2));
  EXPECT_THAT(write(&ij::View::max), ElementsAre(3, 3, 5));
}

TEST_P(Views, TakeBracedLists) {
  const ij::View x = ij::at(counting({3, 2}));
  const std::size_t row = 1;
  EXPECT_THAT(floats(x[{row, -1, 0}].get()), ElementsAre(2, 3, 4, 5, 0, 1));
  EXPECT_THAT(floats(x[{false, true, false}].get()), ElementsAre(2, 3));
  EXPECT_THAT(floats(x({2, 0}, 1).get()), ElementsAre(5, 1));
  EXPECT_THAT(floats(x(ij::newaxis, 2, {1, 0}).get()), ElementsAre(5, 4));
  EXPECT_THAT(floats(x.oindex({{2, 0}}).get()), ElementsAre(4));  // Two integers, and no list.
  EXPECT_THAT(floats(x.oindex({2, 0}).get()), ElementsAre(4));
  EXPECT_THAT(x[{1}].shape(), ElementsAre(2));
  EXPECT_RAISES(Overflow, "int64", x[{SIZE_MAX, 0}]);
  EXPECT_RAISES(Index, "must be an integer", x[{0.5, 1}].get());
}

TEST_P(Views, WriteThroughAssignments) {
  Floats x{3, 3, 3};
  ij::at(x)[{2, 0, 2}] += {5, 0.5, 2};
  EXPECT_THAT(x, ElementsAre(3.5, 3, 10));
  ij::at(x)[{1, 1}] -= std::vector<std::uint8_t>{200, 1};
  EXPECT_THAT(x, ElementsAre(3.5, -198, 10));
  const ij::View last = ij::at(x)[2];
  last *= 2;
  ij::at(x)[0] = last;
  ij::at(x)[1] = 7;
  EXPECT_THAT(x, ElementsAre(20, 7, 20));
  EXPECT_RAISES(Index, "index 3", ij::at(x)[{0, 3}] -= 1);
  ij::View named = ij::at(x)[1];
  named = last;
  EXPECT_THAT(floats(named.get()), ElementsAre(20));
  EXPECT_THAT(x, ElementsAre(20, 7, 20));
}

namespace own_operators {
int operator+=(const ij::View& /*view*/, const ij::Expression& /*values*/) { return 42; }

TEST(ViewOperators, GiveWayToAProgramsOwn) { EXPECT_EQ(ij::at(Floats{1})[0] += 1, 42); }
}  // namespace own_operators

TEST_P(Views, LeaveTheDestinationAloneAfterAnError) {
  Floats x{1, 2};
  EXPECT_RAISES(Index, "index 2", ij::at(x)[Indices{0, 2}].set(9));
  EXPECT_THAT(x, ElementsAre(1, 2));
}

TEST_P(Views, ReadOverlappingValuesBeforeWriting) {
  Floats x{0, 1, 2, 3};
  ij::at(x)[Indices{1, 2, 3}].set(ij::at(x)[ij::slice({}, 3)]);
  EXPECT_THAT(x, ElementsAre(0, 0, 1, 2));
}

TEST_P(Views, UpdateACopyOfAConstArray) {
  const Floats x{1, 2};
  EXPECT_RAISES(Value, "read-only", ij::at(x)[0].add(5));
  EXPECT_THAT(floats(ij::at(x)[0].updated(ij::Verb::Add, 5)), ElementsAre(6, 2));
  EXPECT_THAT(x, ElementsAre(1, 2));
}

TEST_P(Views, GiveTheGradientOfARead) {
  const ij::View read = ij::at(counting({3}))[Indices{2, 2, 0}];
  EXPECT_THAT(floats(read.grad(Floats{1, 2, 4})), ElementsAre(4, 0, 3));
  Floats out{9, 9, 9};
  read.grad(Floats{1, 2, 4}, out, {.ordered = true});
  EXPECT_THAT(out, ElementsAre(4, 0, 3));
}

TEST_P(Views, FuseArithmeticInValuesAndIndices) {
  Floats out(2);
  const ij::View h = ij::at(counting({8}));
  ij::at(out)[Indices{1, 1, 0}].add(Floats{1, 10, 100} * h[Indices{3, 2, 1}]);
  EXPECT_THAT(out, ElementsAre(100, 23));
  const ij::View i = ij::at(Indices{-3, 5});
  EXPECT_THAT(floats((-h[floor_divide(i, 2) + i % 2] / 2 - 1).get()), ElementsAre(-4.5, -2.5));
  EXPECT_RAISES(ZeroDivision, "zero", h[i % 0].get());
}

TEST_P(Views, ReadAnyStridesIntoAnyStrides) {
  const Floats x{0, 1, 2, 3};
  Floats out(4);
  const ij::ArrayRef reversed(&x[3], {4}, {-4});
  ij::at(reversed)[std::vector<std::uint8_t>{0, 1}].get(ij::ArrayRef(out.data(), {2}, {8}));
  EXPECT_THAT(out, ElementsAre(3, 0, 2, 0));
  EXPECT_THAT(ij::at(x)[3].get(ij::i16).values<std::int16_t>(), ElementsAre(3));
}

TEST_P(Views, MoveRecordsWithoutComputingWithThem) {
  char text[] = "abcdefghi";
  const ij::View words = ij::at(ij::ArrayRef(static_cast<void*>(text), {ij::Kind::Opaque, 3}, {3}));
  words[Indices{0, 2}].set(words[Indices{2, 0}]);
  EXPECT_STREQ(text, "ghidefabc");
  EXPECT_RAISES(Type, "", (words + words).get());
}

TEST(ViewErrors, NameTheirCause) {
  const ij::View x = ij::at(counting({2, 3}));
  Floats two(2);
  std::vector<std::int8_t> narrow(1);
  EXPECT_RAISES(Index, "too many", x(0, 0, 0).get());
  EXPECT_RAISES(Value, "step", x[ij::slice({}, {}, 0)].get());
  EXPECT_RAISES(Value, "repeated", x.permute({0, 0}).get());
  EXPECT_RAISES(Value, "out has shape", x[0].get(two));
  EXPECT_RAISES(Value, "broadcast", x[0].set(two));
  EXPECT_RAISES(Value, "verb", x.updated(ij::Verb::Get, 1));
  EXPECT_RAISES(Type, "only be an index", x.set(ij::all));
  EXPECT_RAISES(Type, "written to", (x + 1).set(0));
  EXPECT_RAISES(Type, "values<T>", x.get().values<double>());
  EXPECT_RAISES(Type, "no such element type", x.get(ij::DType(ij::Kind::Float, 3)));
  EXPECT_RAISES(Overflow, "300", ij::at(narrow).set(300));
  EXPECT_RAISES(Index, "18446744073709551615", x[UINT64_MAX].get());
}

TEST(ViewErrors, RefuseADestinationWhoseStridesCountElements) {
  std::vector<double> x{1, 2, 3, 4};
  const ij::ArrayRef mistaken(x.data(), {2, 2}, {1, 2});
  EXPECT_RAISES(Value, "strides are in bytes", ij::at(mistaken)[0].add(1));
  EXPECT_RAISES(Value, "strides are in bytes", ij::at(counting({2, 2})).get(mistaken, ij::f64));
  EXPECT_THAT(x, ElementsAre(1, 2, 3, 4));
}

TEST(ViewErrors, StopALongChain) {
  ij::View x = ij::at(counting({2}));
  for (int link = 0; link < 1024; ++link) x = x[ij::all];
  EXPECT_THAT(floats(x.get()), ElementsAre(0, 1));
  EXPECT_RAISES(Value, "1,024 links", x[ij::all]);
}

TEST(ArrayRefs, RefuseImpossibleLayouts) {
  float* const data = nullptr;
  EXPECT_RAISES(Value, "null pointer", ij::ArrayRef(data, {1}));
  EXPECT_RAISES(Value, "negative", ij::ArrayRef(data, {-1}));
  EXPECT_RAISES(Value, "strides", ij::ArrayRef(data, {0, 2}, {4}));
  EXPECT_RAISES(Value, "too large", ij::ArrayRef(data, {1L << 40, 1L << 40}));
  EXPECT_RAISES(Value, "64", ij::ArrayRef(data, ij::Extents(65)));
  EXPECT_THAT(ij::at(ij::ArrayRef(data, {0, 2})).get().shape(), ElementsAre(0, 2));
}

}  // namespace
