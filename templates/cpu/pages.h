// The scratch memory in which dealt entries wait: for each piece of the positions, a chain of pages
// for each bucket.
#pragma once

#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// Every bucket of every piece leaves a page partly empty, so it should fill this many.
inline constexpr int64_t kPagesPerBucket = 4;
inline constexpr int64_t kMinPageEntries = 16;
inline constexpr int64_t kMaxPageBytes = 4096;

/// A piece's memory holds where each bucket ends, a link from each page to the next of its bucket,
/// and the pages. Each bucket starts on the page of its own number.
struct PageLayout {
  int64_t buckets;
  int64_t entry_bytes, page_bytes;
  int64_t links_at, pages_at, piece_bytes;
};

/// For a piece of at most `entries`.
inline PageLayout lay_out_pages(int64_t entries, int64_t entry_bytes, int64_t buckets) {
  const int64_t wanted =
      clamp(entries / (buckets * kPagesPerBucket), kMinPageEntries, kMaxPageBytes / entry_bytes);
  // An odd number of entries keeps the pages' starts out of each other's cache sets.
  const int64_t each = (wanted - 1) | 1;
  const int64_t pages = buckets + entries / each;
  const int64_t pages_at = round_up((buckets + pages) * 8, kCacheLine);
  return {.buckets = buckets,
          .entry_bytes = entry_bytes,
          .page_bytes = each * entry_bytes,
          .links_at = buckets * 8,
          .pages_at = pages_at,
          .piece_bytes = round_up(pages_at + pages * each * entry_bytes, kCacheLine)};
}

/// One piece's pages.
struct Pages {
  static constexpr int64_t kLast = -1;

  Pages(const PageLayout& layout, char* memory, int64_t piece)
      : bytes(layout.page_bytes),
        ends(reinterpret_cast<char**>(memory + piece * layout.piece_bytes)),
        links(reinterpret_cast<int64_t*>(memory + piece * layout.piece_bytes + layout.links_at)),
        first(memory + piece * layout.piece_bytes + layout.pages_at) {}

  [[nodiscard]] char* page(int64_t number) const { return first + number * bytes; }

  /// Calls `visit(entries, bytes)` for each page of the bucket, in order.
  template <class Visit>
  void for_each_page(int64_t bucket, Visit visit) const {
    int64_t number = bucket;
    for (; links[number] != kLast; number = links[number]) visit(page(number), bytes);
    visit(page(number), ends[bucket] - page(number));
  }

  int64_t bytes;
  char** ends;
  int64_t* links;
  char* first;
};

/// Fills one piece's pages, whose kernel gets `deal`.
struct Dealer {
  DealPiece deal;
  Pages pages;
  int64_t used;
  int64_t filling[kMaxBuckets];  ///< The number of each bucket's page.
  int64_t turned[kMaxBuckets];   ///< How many pages each bucket has filled.

  void start_page(int64_t bucket) {
    filling[bucket] = used;
    pages.links[used] = Pages::kLast;
    deal.next[bucket] = pages.page(used++);
    deal.end[bucket] = pages.page(used);
    // The kernel prefetches within a page, which leaves the start of each.
    for (int64_t at = 0; at <= kPageBytesAhead; at += kCacheLine)
      __builtin_prefetch(pages.page(used) + at);
  }

  static void turn_page(DealPiece* piece, int64_t bucket) {
    auto& dealer = *reinterpret_cast<Dealer*>(piece);
    dealer.pages.links[dealer.filling[bucket]] = dealer.used;
    ++dealer.turned[bucket];
    dealer.start_page(bucket);
  }

  /// Notes where the bucket ends, and returns the bytes of its entries.
  [[nodiscard]] int64_t close(int64_t bucket) const {
    pages.ends[bucket] = deal.next[bucket];
    return turned[bucket] * pages.bytes + (deal.next[bucket] - pages.page(filling[bucket]));
  }
};

}  // namespace indexjit::cpu
