/* Runs exports with no libc at all, so that no cross toolchain is needed to test another
 * architecture. It supplies the few functions that an export may call, and prints the results. */
#include "add.h"
#include "halves.h"
#include "select.h"
#include "take.h"

enum { kRows = 40, kWidth = 19, kCount = 50000 };

void* malloc(size_t bytes) {
  static char heap[1 << 24];
  static size_t used;
  used += bytes;
  return used <= sizeof heap ? heap + used - bytes : NULL;
}

void free(void* block) { (void)block; }

void* memmove(void* to, const void* from, size_t bytes) {
  for (size_t done = 0; done < bytes; ++done) {
    const size_t at = (uintptr_t)to < (uintptr_t)from ? done : bytes - 1 - done;
    ((char*)to)[at] = ((const char*)from)[at];
  }
  return to;
}

void* memcpy(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes); }

void* memset(void* to, int value, size_t bytes) {
  for (size_t at = 0; at < bytes; ++at) ((char*)to)[at] = (char)value;
  return to;
}

static void system_call(long number, long a, const void* b, long c) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = a;
  register const void* x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
}

static void print(const void* bytes, long count) { system_call(64, 1, bytes, count); }

static void backwards(void* user, int64_t count, void (*task)(void*, int64_t), void* closure) {
  (void)user;
  while (count-- > 0) task(closure, count);
}

static float table[kRows * kWidth], taken[7 * kWidth], values[kCount], sums[kRows];
static float chosen[kRows * kWidth];
static uint16_t half_sums[kRows];
static int64_t indices[kCount];
static bool mask[kRows * kWidth];

static int run(void) {
  for (int at = 0; at < kRows * kWidth; ++at) {
    table[at] = (float)at;
    mask[at] = at % 3 == 1;
  }
  for (int64_t at = 0; at < kCount; ++at) {
    indices[at] = at * at % 37 - 3;
    values[at] = (float)(at % 5);
  }
  take_error error;
  const take_options options = {.size = sizeof options, .parallel_for = backwards, .error = &error};
  int64_t length = 0;
  if (take(table, indices, -2, taken, kRows, 7, &options) != 0) return 1;
  if (add(sums, indices, values, kRows, kCount, &options) != 0) return 2;
  if (halves(half_sums, indices, kRows, kCount, NULL) != 0) return 3;
  if (select_(table, mask, chosen, &length, kRows * kWidth, &options) != 0) return 4;
  indices[kCount - 1] = kRows;
  if (add(sums, indices, values, kRows, kCount, &options) != INDEXJIT_EXPORT_INDEX_ERROR) return 5;
  if (error.position != kCount - 1 || error.index != kRows) return 6;
  print(taken, sizeof taken);
  print(sums, sizeof sums);
  print(half_sums, sizeof half_sums);
  print(chosen, length * 4);
  return 0;
}

void _start(void) { system_call(93, run(), NULL, 0); }
