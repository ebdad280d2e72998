// Times driver calls through vramkeeper and as the driver exports them, in one process and taking turns.
#include <iterator>

#include "call_cases.h"

namespace {

// The bursts are too short to fill the driver's queue. A call of over a millisecond gets fewer turns.
void compare(const Case &which, Fixture (&fixtures)[2]) {
    std::vector<double> times[2];
    int burst = 1, turns = 2 * 41;
    for (int turn = -4; turn < turns; turn++) {
        hooked = (turn ^ turn >> 1) & 1;
        const double took = time_once([&] {
            for (int call = 0; call < burst; call++) which.work(fixtures[hooked]);
        });
        if (turn >= 0) times[hooked].push_back(took / burst);
        if (turn == -2) {
            burst = std::clamp(int(200 / took), 1, 100);
            if (took > 1000) turns = 2 * 7;
        }
        CHECK(cudaDeviceSynchronize());
    }
    report(std::string("driver:") + which.name, median(times[false]));
    report(std::string("hooked:") + which.name, median(times[true]));
}

double compare_all() {
    const auto make = [](bool way) { return hooked = way, Fixture(); };
    static Fixture fixtures[2] = {make(false), make(true)};
    require(driver().find("cuMemFree_v2", false) != driver().find("cuMemFree_v2", true), "it runs under vramkeeper");
    bool all_worked = true;
    for (const Case &which : CASES) {
        try {
            compare(which, fixtures);
        } catch (const std::runtime_error &error) {
            std::cerr << which.name << (hooked ? ", hooked: " : ", unhooked: ") << error.what() << std::endl;
            all_worked = false;
        }
    }
    require(all_worked, "every call succeeds");
    return std::size(CASES);
}

}  // namespace

int main() { return serve({{"calls", compare_all}}); }
