// Runs a job on the exported engine in Verilator, with a main memory that never waits.
// Usage: engine WRITES MEMORY_BEFORE MEMORY_AFTER
#include <deque>

#include "peer.h"

struct Burst {
  uint32_t address, size, beats;
};

int main(int, char** argv) {
  const std::string writes = load(argv[1]), expected = load(argv[3]);
  std::string memory = load(argv[2]);
  auto next_write = reinterpret_cast<const uint32_t*>(writes.data());
  const auto no_more = next_write + writes.size() / 4;
  Vtop top;
  std::deque<Burst> reads, stores;
  const auto beat = [&](const Burst& burst) { return &memory[burst.address & -sizeof top.m_axi_rdata]; };
  const auto advance = [](std::deque<Burst>& bursts) {
    bursts[0].address += bursts[0].size;
    if (!--bursts[0].beats) bursts.pop_front();
  };
  top.m_axi_arready = top.m_axi_awready = top.s_axil_bready = 1;
  top.s_axil_wstrb = 15;
  long cycles = 0, answers = 0;
  const auto start = now();
  for (; !top.irq; cycles++) {
    if ((top.s_axil_awvalid = top.s_axil_wvalid = next_write < no_more))
      top.s_axil_awaddr = next_write[0], top.s_axil_wdata = next_write[1];
    if ((top.m_axi_rvalid = !reads.empty()))
      std::memcpy(&top.m_axi_rdata, beat(reads[0]), sizeof top.m_axi_rdata);
    top.m_axi_wready = !stores.empty();
    top.m_axi_bvalid = answers > 0;
    top.clk = 0;
    top.eval();
    if (top.s_axil_awready) next_write += 2;
    if (top.m_axi_rvalid && top.m_axi_rready) advance(reads);
    if (top.m_axi_bvalid && top.m_axi_bready) answers--;
    if (top.m_axi_wvalid && top.m_axi_wready) {
      const auto data = reinterpret_cast<const char*>(&top.m_axi_wdata);
      const auto strobes = reinterpret_cast<const uint8_t*>(&top.m_axi_wstrb);
      for (size_t byte = 0; byte < sizeof top.m_axi_wdata; byte++)
        if (strobes[byte / 8] >> byte % 8 & 1) beat(stores[0])[byte] = data[byte];
      answers += top.m_axi_wlast;
      advance(stores);
    }
    if (top.m_axi_arvalid)
      reads.push_back({top.m_axi_araddr, 1u << top.m_axi_arsize, top.m_axi_arlen + 1u});
    if (top.m_axi_awvalid)
      stores.push_back({top.m_axi_awaddr, 1u << top.m_axi_awsize, top.m_axi_awlen + 1u});
    top.clk = 1;
    top.eval();
  }
  report(cycles, start);
  return memory != expected;
}
