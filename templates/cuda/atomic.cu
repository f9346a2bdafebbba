// Integer sums, minima and maxima, whose order can't matter.

template <class T>
DEVICE void combine_atomically(char* address, T value) {
  if constexpr (kCombine == Combine::Add) {
    atomicAdd(reinterpret_cast<Unsigned<sizeof(T)>*>(address), Unsigned<sizeof(T)>(value));
  } else if constexpr (kCombine == Combine::Min) {
    atomicMin(reinterpret_cast<T*>(address), value);
  } else {
    atomicMax(reinterpret_cast<T*>(address), value);
  }
}

KERNEL combine_integers(const __grid_constant__ Params p) {
  if (is_stopped(p.launch)) return;
  for_each_group(p, [&](i64, i64 column, const Point& point) {
    if (point.on) combine_atomically(place(p, point.row, column), point.value.at[0]);
  });
}
