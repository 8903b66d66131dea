/* Multiplies matrices in SDRAM on the engine: a small product that the CPU repeats, and a large one
 * whose checksum soc.py has calculated. */
#include <stdio.h>
#include <string.h>

#include <bios/init.h>
#include <generated/csr.h>
#include <generated/mem.h>
#include <generated/soc.h>
#include <system.h>

/* LiteX cannot clean or invalidate a range, so `run` flushes whole caches in place of the hooks. */
#include "systolic.h"

/* No size is a multiple of the array's, so edge tiles are ragged and most rows are unaligned. */
enum { M = 19, K = 37, N = 11, SIDE = MATMUL_SIDE, WORDS = SIDE * SIDE / 4 };

/* Clear of the start of SDRAM, which flush_l2_cache() reads into the cache to evict the rest. */
static struct {
  uint32_t large_a[WORDS], large_b[WORDS], large_c[WORDS];
  float scale[SIDE];
  systolic_a_t a[M][K];
  systolic_b_t b[K][N];
  systolic_c_t c[M][N];
} *const ram = (void *)(MAIN_RAM_BASE + 0x100000);

static uint32_t now_cycles(void) {
  timer0_uptime_latch_write(1);
  return timer0_uptime_cycles_read();
}

static uint32_t random_word(uint32_t *seed) {
  *seed = *seed * 1664525 + 1013904223;
  return *seed ^ *seed >> 16;
}

static void report(const char *what, uint32_t macs, uint32_t cycles) {
  uint32_t mmacs = (uint64_t)macs * (CONFIG_CLOCK_FREQUENCY / 1000000) / cycles;
  printf("  %-30s %7lu cycles, %lu.%03lu GMAC/s\n", what, cycles, mmacs / 1000, mmacs % 1000);
}

static int run(const struct systolic_job *job) {
  SYSTOLIC_WRITE(ENGINE_BASE + SYSTOLIC_CYCLES, 0);
  uint32_t start = now_cycles();
  /* The data cache writes through, but L2 writes back. Emptying it puts A and B in SDRAM, and
   * leaves no line of C to be written over the result, or read in its place. */
  flush_l2_cache();
  systolic_submit(ENGINE_BASE, job);
  int error = systolic_wait(ENGINE_BASE);
  flush_cpu_dcache();
  uint32_t end = now_cycles(), macs = job->m * job->k * job->n;

  printf("%lux%lu times %lux%lu\n", job->m, job->k, job->k, job->n);
  report("Engine:", macs, SYSTOLIC_READ(ENGINE_BASE + SYSTOLIC_CYCLES));
  report("With the driver and flushes:", macs, end - start);
  if (error) printf("FAIL: the engine reports error %d\n", error);
  return !error;
}

/* The first two rows of A and columns of B are extreme, for the largest sums of each sign. */
static int8_t operand(int line, uint32_t *seed) {
  return line == 0 ? INT8_MIN : line == 1 ? INT8_MAX : (int8_t)random_word(seed);
}

static int small_product(void) {
  uint32_t seed = 1;
  for (int k = 0; k < K; k++) {
    for (int i = 0; i < M; i++) ram->a[i][k] = operand(i, &seed);
    for (int j = 0; j < N; j++) ram->b[k][j] = operand(j, &seed);
  }
  /* No sum can be this large, so an earlier run's result cannot pass for this one's. */
  memset(ram->c, 0x55, sizeof ram->c);
  struct systolic_job job = {
      .a_address = SYSTOLIC_BUS_ADDRESS(ram->a),
      .b_address = SYSTOLIC_BUS_ADDRESS(ram->b),
      .c_address = SYSTOLIC_BUS_ADDRESS(ram->c),
      .m = M, .k = K, .n = N};
  if (!run(&job)) return 0;

  uint32_t wrong = 0, start = now_cycles();
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      systolic_c_t sum = 0;
      for (int k = 0; k < K; k++) sum += ram->a[i][k] * ram->b[k][j];
      wrong += ram->c[i][j] != sum;
    }
  report("CPU:", M * K * N, now_cycles() - start);
  if (wrong) printf("FAIL: %lu of %d results differ\n", wrong, M * N);
  return !wrong;
}

static int large_product(void) {
  uint32_t seed = 1, checksum = 0;
  for (int n = 0; n < WORDS; n++) ram->large_a[n] = random_word(&seed);
  for (int n = 0; n < WORDS; n++) ram->large_b[n] = random_word(&seed);
  for (int j = 0; j < SIDE; j++) ram->scale[j] = 1.0f / MATMUL_DIVISOR;
  /* This spoils an earlier run's result. */
  ram->large_c[0] = 0;
  struct systolic_job job = {
      .a_address = SYSTOLIC_BUS_ADDRESS(ram->large_a),
      .b_address = SYSTOLIC_BUS_ADDRESS(ram->large_b),
      .c_address = SYSTOLIC_BUS_ADDRESS(ram->large_c),
      .scale_address = SYSTOLIC_BUS_ADDRESS(ram->scale),
      .m = SIDE, .k = SIDE, .n = SIDE, .mode = SYSTOLIC_MODE_REQUANTIZE};
  if (!run(&job)) return 0;

  for (int n = 0; n < WORDS; n++) checksum = checksum * 31 + ram->large_c[n];
  if (checksum != MATMUL_CHECKSUM) printf("FAIL: the results' checksum is %lu\n", checksum);
  return checksum == MATMUL_CHECKSUM;
}

static void matmul(void) {
  if (small_product() && large_product()) printf("PASS: both products are right\n");
}

/* The BIOS calls this once it has set up the SDRAM. */
define_init_func(matmul);
