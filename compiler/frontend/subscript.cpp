// Folds one subscript: decides the result's axes, then substitutes for the axes it consumes.
#include <algorithm>

#include "compiler/frontend/partition.h"
#include "compiler/frontend/promotion.h"

namespace indexjit {
namespace {

/// An index array, and the axis of the base that it drives.
struct IndexArray {
  Lazy index;
  int axis;
  Int bound;
  Rules rules;
  int group = -1;  ///< Where the index's last axis lands is decided by its group; -1 for a scalar.
};

/// Index arrays that broadcast together, and so share axes of the result.
struct Group {
  Shape shape{};
  int first_axis = 0;
};

/// A run of the result's axes: a sliced axis of the base, a new axis, or a group.
struct Entry {
  Int extent = 1;
  int base_axis = -1;
  Int step = 0;
  int group = -1;
};

constexpr Rules kTrusted{.mode = Mode::Clip, .wrap_negative = false};

/// Congruent to `number` modulo `size`, and small. Exact for any size that a mask can have.
Int remainder(__int128 number, const Int& size) {
  constexpr int kDigitBits = 16;
  Int rest = number < 0 ? -1 : 0;
  for (int shift = 128 - kDigitBits; shift >= 0; shift -= kDigitBits) {
    rest = rest * (1 << kDigitBits) + static_cast<std::uint16_t>(number >> shift);
    rest = rest - floor_divide(rest, size) * size;
  }
  return rest;
}

void void_padding(Lazy& index, std::int64_t padding) {
  const DType dtype = native(index.dtype());
  if (!fits(padding, dtype)) return;
  NodeList nodes = index.list();
  const int is_padding = nodes.apply(Op::Equal, index.root,
                                     nodes.constant({static_cast<std::uint64_t>(padding)}, dtype));
  index.present = nodes.both(index.present, nodes.negation(nodes.settled(is_padding)));
}

class Link {
 public:
  Link(Folding& folding, Lazy base, Indexing how)
      : folding_(folding), base_(std::move(base)), how_(how), images_(base_.rank()) {}

  Lazy apply(std::vector<Item> key) && {
    for (Item& item : key) {
      if (const auto* grouped = std::get_if<Grouped>(&item))
        item = grouped->partition->numbers(folding_, grouped->lineage);
      if (std::holds_alternative<Axes>(item) || std::holds_alternative<DType>(item))
        fail(ErrorKind::Index, "a tuple of axes or a dtype can't be an index");
    }
    int spare = base_.rank() - count_consumed(key);
    ints_are_arrays_ = how_ == Indexing::Plain && !base_.lineage.torch() &&
                       std::ranges::any_of(key, [&](const Item& item) { return is_array(item); });
    for (Item& item : key) {
      if (std::holds_alternative<Ellipsis>(item)) {
        if (!base_.lineage.torch()) separate();
        for (; spare > 0; --spare) add_slice({});
      } else {
        add(std::move(item));
      }
    }
    while (axis_ < base_.rank()) add_slice({});
    return compose(lay_out());
  }

 private:
  bool is_array(const Item& item) const {
    const auto* lazy = std::get_if<Lazy>(&item);
    return is_mask(item, base_) || (lazy != nullptr && lazy->rank() > 0);
  }

  int count_consumed(const std::vector<Item>& key) const {
    int consumed = 0;
    int ellipses = 0;
    for (const Item& item : key) {
      if (std::holds_alternative<Ellipsis>(item)) {
        ++ellipses;
      } else if (is_mask(item, base_)) {
        consumed += std::holds_alternative<Lazy>(item) ? std::get<Lazy>(item).rank() : 0;
      } else if (!std::holds_alternative<NewAxis>(item)) {
        ++consumed;
      }
    }
    if (ellipses > 1) fail(ErrorKind::Index, "an index can only have a single ellipsis ('...')");
    if (consumed > base_.rank()) {
      fail(ErrorKind::Index, "too many indices: the array", folding_.origin(base_), " has ",
           base_.rank(), " axes, but ", consumed, " were indexed");
    }
    return consumed;
  }

  void add(Item item) {
    if (const auto* slice = std::get_if<SliceBounds>(&item)) return add_slice(*slice);
    if (std::holds_alternative<NewAxis>(item)) {
      separate();
      entries_.emplace_back();
      return;
    }
    const auto* literal = std::get_if<Literal>(&item);
    if (is_mask(item, base_)) {
      return literal != nullptr ? add_truth(literal->integer != 0)
                                : add_mask(std::get<Lazy>(std::move(item)));
    }
    const DType dtype =
        literal != nullptr ? literal->default_dtype() : std::get<Lazy>(item).dtype();
    if (!is_integer(dtype)) {
      fail(ErrorKind::Index, "an index must be an integer or a bool, but the one for axis ", axis_,
           " is ", dtype, literal != nullptr ? "" : folding_.origin(std::get<Lazy>(item)));
    }
    if (literal != nullptr) return add_integer(*literal);
    add_index(folding_.settle(std::get<Lazy>(std::move(item)), true));
  }

  void add_slice(const SliceBounds& slice) {
    separate();
    const int axis = axis_++;
    const Int& size = base_.shape[axis];
    if (!slice.start && !slice.stop && !slice.step) return entries_.push_back({size, axis, 1});
    const Int step = slice.step.value_or(1);
    folding_.require(1 - equal(step, 0), ErrorKind::Value, "slice step cannot be zero");
    const Int backward = less(step, 0);
    const Int lowest = -backward;
    const Int highest = size - backward;
    const auto clamp = [&](const std::optional<Int>& bound, const Int& absent) {
      return bound ? min(max(*bound + less(*bound, 0) * size, lowest), highest) : absent;
    };
    const Int start = clamp(slice.start, select(backward, highest, lowest));
    const Int stop = clamp(slice.stop, select(backward, lowest, highest));
    const Int distance = (stop - start) * (1 - 2 * backward);
    const Int length = max(floor_divide(distance - 1, abs(step)) + 1, 0);
    images_[axis].constant = start * less(0, length);
    if (!(length == size)) narrowed_ |= axis_bit(axis);
    entries_.push_back({length, axis, step});
  }

  void add_integer(const Literal& literal) {
    const Int& size = base_.shape[axis_];
    const Rules& rules = base_.lineage.rules;
    if (rules.mode == Mode::Wrap) require_exact(literal);
    std::optional<std::int64_t> position;
    if (size.known() && !(rules.padding && literal.integer == *rules.padding)) {
      position = resolve_index(literal.integer, size.value(), rules.mode, rules.wrap_negative);
      if (!position && rules.mode != Mode::Fill) {
        fail(ErrorKind::Index, out_of_bounds(literal.integer, "", axis_, size));
      }
    }
    if (!position) {
      Lazy index = constant(
          {Kind::Int, literal.integer == INT64_MIN ? INT64_MIN : literal.saturated()}, i64);
      if (rules.mode == Mode::Wrap && literal.integer != literal.saturated())
        index.nodes[0].bits[0] = remainder(literal.integer, size);
      return add_index(std::move(index));
    }
    if (ints_are_arrays_) join({}, false);
    narrowed_ |= axis_bit(axis_);
    images_[axis_++].constant = *position;
  }

  void add_index(Lazy index) {
    const bool scalar = index.rank() == 0;
    const int group =
        scalar && !ints_are_arrays_ ? -1 : join(index.shape, how_ == Indexing::Outer, &index);
    drive(std::move(index), axis_, base_.shape[axis_], base_.lineage.rules, scalar ? -1 : group);
    ++axis_;
  }

  void add_truth(bool truth) { join({truth ? 1 : 0}, how_ != Indexing::Plain); }

  void add_mask(Lazy mask) {
    match_mask(folding_, mask, base_, axis_);
    Lazy positions = list_positions(folding_, mask);
    const int group = join(positions.shape, how_ != Indexing::Plain, &mask);
    const int first = axis_;
    axis_ += mask.rank();
    for (int axis = first; axis < axis_; ++axis) narrowed_ |= axis_bit(axis);
    if (mask.rank() == 0) return;
    if (is_flat(first, axis_)) {
      return drive(std::move(positions), axis_ - 1, product(mask.shape), kTrusted, group);
    }
    const Shape strides = dense_strides(mask.shape, 1);
    for (int k = 0; k < mask.rank(); ++k) {
      Lazy coordinate = positions;
      NodeList nodes = coordinate.list();
      coordinate.root = nodes.apply(Op::FloorDivide, coordinate.root, nodes.number(strides[k]));
      drive(std::move(coordinate), first + k, mask.shape[k], {Mode::Wrap, false}, group);
    }
  }

  /// Whether the base's axes [first, last) can be addressed by one flat position on the last.
  bool is_flat(int first, int last) const {
    return std::ranges::all_of(base_.nodes, [&](const Node& node) {
      for (int axis = first; axis + 1 < last; ++axis) {
        if (!continues(node.form, axis, axis + 1, base_.shape[axis + 1])) return false;
      }
      return true;
    });
  }

  void drive(Lazy index, int axis, const Int& bound, Rules rules, int group) {
    narrowed_ |= axis_bit(axis);
    arrays_.push_back({std::move(index), axis, bound, rules, group});
  }

  /// Adds an index's shape to the shared group, or to one of its own, and returns the group.
  /// `index`, if there is one, is only for messages.
  int join(const Shape& shape, bool alone, const Lazy* index = nullptr) {
    if (alone || shared_ < 0) {
      const int group = static_cast<int>(groups_.size());
      groups_.push_back({shape});
      entries_.push_back({.group = group});
      if (!alone) shared_ = group;
      return group;
    }
    scattered_ = scattered_ || gap_;
    Shape& common = groups_[shared_].shape;
    const auto origins = [&] {
      std::set<int> earlier;
      for (const IndexArray& array : arrays_) {
        if (array.group == shared_) earlier.merge(folding_.parameters_of(array.index));
      }
      return folding_.origins(earlier,
                              index != nullptr ? folding_.parameters_of(*index) : std::set<int>());
    };
    common = folding_.broadcast(common, shape, ErrorKind::Index,
                                "shape mismatch: index arrays of shapes ",
                                " could not be broadcast together", origins);
    return shared_;
  }

  void separate() { gap_ = shared_ >= 0; }

  /// Numbers the result's axes. Index arrays with something between them put theirs first.
  Shape lay_out() {
    if (shared_ >= 0 && (scattered_ || how_ == Indexing::Vectorised)) {
      const auto entry = std::ranges::find(entries_, shared_, &Entry::group);
      std::rotate(entries_.begin(), entry, entry + 1);
    }
    Shape shape;
    for (const Entry& entry : entries_) {
      const int axis = static_cast<int>(shape.size());
      if (entry.group >= 0) {
        Group& group = groups_[entry.group];
        group.first_axis = axis;
        shape.insert(shape.end(), group.shape.begin(), group.shape.end());
        continue;
      }
      shape.push_back(entry.extent);
      if (entry.base_axis >= 0 && !entry.extent.is(1)) {
        add_term(images_[entry.base_axis].axes, axis, entry.step);
      }
    }
    check_rank(shape.size());
    return shape;
  }

  /// Turns an index array's index into a lookup over the result's axes.
  Lazy look_up(IndexArray array, const Shape& shape) {
    Lazy& index = array.index;
    const Group none;
    const Group& group = array.group < 0 ? none : groups_[array.group];
    // An index array that broadcasts against an empty one is never looked at.
    const Int used = less(0, product(group.shape));
    Mode mode = array.rules.mode;
    if (mode == Mode::Wrap || mode == Mode::Clip) {
      if (array.bound.is(0)) {
        mode = Mode::Raise;
      } else if (!array.bound.known()) {
        folding_.require(max(less(0, array.bound), 1 - used), ErrorKind::Index, "axis ", array.axis,
                         " is empty");
      }
    }
    const DType dtype = index.dtype();
    const int operand = index.plain && index.rank() > 0 ? index.lineage.origin : -1;
    const bool within = index.limit && less(array.bound, *index.limit).is(0);
    const bool proven = within || index.limit == array.bound ||
                        (dtype.kind == Kind::UInt && dtype.size <= 2 && index.excess < 0 &&
                         array.bound.value_or(0) >> (dtype.size * 8) > 0);
    if (array.rules.padding) void_padding(index, *array.rules.padding);
    const int given = as_index(index, mode);
    index.root = index.add(
        {.op = Op::Lookup,
         .dtype = i64,
         .a = given,
         .bound = array.bound,
         .mode = mode,
         .wrap_negative = array.rules.wrap_negative && index.nodes[given].dtype.kind == Kind::Int,
         .proven = proven});
    if (index.nodes.back().can_fail() && !used.is(0)) {
      Shape extents = index.shape;
      if (!used.known() && !(extents == group.shape)) extents.push_back(used);
      folding_.add_check(index, std::move(extents), array.axis, operand);
    }
    folding_.place(index, shape,
                   group.first_axis + static_cast<int>(group.shape.size()) - index.rank());
    return std::move(index);
  }

  Lazy compose(Shape shape) {
    // A check stays covered only while every element of its index is still visited.
    const std::vector<AxisSet> axes = dependencies(base_.nodes);
    for (std::size_t id = 0; id < axes.size(); ++id) {
      if ((axes[id] & narrowed_) != 0) base_.nodes[id].check = -1;
    }

    // Lookups come first, since the base's nodes now depend on them.
    Lazy result{.lineage = base_.lineage, .links = base_.links + 1, .writable = base_.writable};
    check_links(result.links);
    if (base_.lineage.origin >= 0 || !arrays_.empty()) result.lineage.priority = 2;
    result.void_fill = base_.present >= 0 ? base_.void_fill : base_.lineage.fill;
    result.limit = base_.limit;
    for (IndexArray& array : arrays_) {
      const int axis = array.axis;
      if (result.lineage.origin < 0) result.lineage.origin = array.index.lineage.origin;
      Lazy lookup = look_up(std::move(array), shape);
      const bool can_void = voidable(lookup.nodes, true)[lookup.root];
      const int present =
          lookup.present < 0 ? -1 : lookup.present + static_cast<int>(result.nodes.size());
      const int id = result.absorb(std::move(lookup));
      add_term(images_[axis].lookups, id, 1);
      if (can_void) result.guards.push_back(id);
      result.present = result.list().both(result.present, present);
    }
    const int shift = static_cast<int>(result.nodes.size());
    for (const int guard : base_.guards) result.guards.push_back(guard + shift);
    if (base_.excess >= 0) result.excess = base_.excess + shift;
    // Behind a lookup that is void, so is the base's truth. One that fills reads as present.
    const int present = std::exchange(base_.present, -1);
    result.root = result.absorb_at(std::move(base_), images_);
    if (present >= 0) {
      NodeList nodes = result.list();
      result.present = nodes.both(result.present,
                                  nodes.apply(Op::Fill, present + shift, nodes.whole(1, boolean)));
    }
    result.shape = std::move(shape);
    return result;
  }

  Folding& folding_;
  Lazy base_;
  Indexing how_;
  std::vector<Form> images_;  ///< What each axis of the base becomes.
  std::vector<Entry> entries_;
  std::vector<Group> groups_;
  std::vector<IndexArray> arrays_;
  int axis_ = 0;          ///< The next axis of the base to consume.
  AxisSet narrowed_ = 0;  ///< Axes of the base that may no longer be visited in full.
  int shared_ = -1;       ///< The group of the index arrays that broadcast together.
  bool gap_ = false;      ///< Something else has come after the shared group's first index.
  bool scattered_ = false;
  bool ints_are_arrays_ = false;
};

}  // namespace

bool is_mask(const Item& item, const Lazy& base) {
  if (const auto* literal = std::get_if<Literal>(&item)) return literal->kind == Kind::Bool;
  const auto* lazy = std::get_if<Lazy>(&item);
  return lazy != nullptr && (lazy->dtype() == boolean ||
                             (lazy->dtype() == u8 && base.lineage.torch() && !lazy->scalar));
}

void match_mask(Folding& folding, const Lazy& mask, const Lazy& base, int axis) {
  for (const Int& extent : mask.shape) {
    // As in NumPy, an extent of 0 fits any axis.
    const Int empty = extent.known() || folding.source.variables_broadcast ? equal(extent, 0) : 0;
    const Int matches = either(empty, equal(extent, base.shape[axis]));
    if (!matches.is(1)) {
      folding.require(matches, ErrorKind::Index, "a mask of shape ", mask.shape,
                      " does not match axis ", axis, " with size ", base.shape[axis],
                      folding.origins(folding.parameters_of(mask), folding.parameters_of(base)));
    }
    ++axis;
  }
}

int as_index(Lazy& index, Mode mode) {
  NodeList nodes = index.list();
  int value = index.root;
  if (index.excess >= 0 && (!index.excess_shows || mode == Mode::Clip || mode == Mode::Wrap)) {
    const int replaced = nodes.cast(index.excess, boolean);
    value = nodes.select(replaced, index.excess, nodes.cast(value, i64));
  }
  index.excess = -1;
  return nodes.when(value, index.present);
}

Lazy subscript(Folding& folding, Lazy base, std::vector<Item> key, Indexing how) {
  return Link(folding, std::move(base), how).apply(std::move(key));
}

std::string out_of_bounds(__int128 index, std::string_view where, int axis, const Int& size) {
  return text("index ", integer_text(index), where, " is out of bounds for axis ", axis,
              " with size ", size);
}

}  // namespace indexjit
