// What the launcher tells a kernel. Both sides compile this file, so it includes nothing.
#pragma once

namespace indexjit::cuda {

inline constexpr int kBlock = 256;  ///< Threads in a block.
inline constexpr int kUnroll = 4;   ///< Points that a thread loads before it uses the first.

inline constexpr int kDigitBits = 8;    ///< A sort pass has one digit value for each thread.
inline constexpr int kSortTile = 4096;  ///< Items in a block; they must fit in shared memory.
inline constexpr int kMaskTile = 2048;  ///< Points of a mask that one block counts.

/// Private bins of one thread: as many as fit in these bytes, but at most one per bit of a word.
inline constexpr int kBinBytes = 128;
inline constexpr int kMaxBins = 32;

/// The status word while nothing has failed.
inline constexpr unsigned long long kNoFailure = ~0ULL;

/// Divides numbers below 2^63 with a multiplication and a shift.
struct Divisor {
  unsigned long long value, multiplier, shift;
};

/// The start of every kernel's one parameter. After it come a `Divisor` for each axis, the
/// address of each access, and the program's arguments.
///
/// A position is a point of the statement's axes without its row. Its key numbers the place where
/// its row starts in the destination, and an item is a key above the bits of its position.
struct Launch {
  long long count;  ///< Of the points, positions or items that the kernel covers.
  long long first;  ///< A check's first position; a sort pass's lowest bit.
  long long width;  ///< Elements in a row.
  Divisor groups;   ///< Threads that cover a row.
  long long tile;   ///< Items or points that are reduced together, or a count of tiles.

  long long low;   ///< The destination offset of key 0.
  Divisor unit;    ///< Bytes between neighbouring keys.
  long long keys;  ///< How many there are.
  long long skipped_key;
  long long position_bits;
  long long zeroed;  ///< The destination holds zeros, and need not be read.

  /// The lowest failing position, then the index found there. Null if nobody will look.
  unsigned long long* status;
  unsigned long long *items, *next_items;
  long long* counts;
  char *totals, *next_totals;
};

}  // namespace indexjit::cuda
