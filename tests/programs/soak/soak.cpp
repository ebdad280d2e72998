// soak SECONDS LARGEST_BLOCK_MIB SEED
//
// Several processes of several threads allocate, check, share, copy, fork and free at random, while
// this one kills and replaces all but the first. Any wrong byte or error code ends it with
// status 1. At the end it reports, and the workers rest with everything freed until a line arrives
// on stdin.

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <chrono>

#include "worker.h"

// However slow the machine, the soak does this much.
constexpr long LEAST_ROUNDS = 16, LEAST_KILLS = 8;

static pid_t workers[PROCESSES];

static void start_worker(int index, unsigned long seed) {
    if ((workers[index] = fork()) < 0) FAIL("cannot fork");
    if (workers[index] > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::vector<Footprint> history = Worker(board->seats[index], seed).run();
    if (index == 0)
        dprintf(STDOUT_FILENO, "growth heap=%ld resident=%ld files=%ld\n",
                growth(history, &Footprint::heap), growth(history, &Footprint::resident),
                growth(history, &Footprint::files));
    board->seats[index].resting = true;
    while (board->seats[index].resting) usleep(10'000);
    exit(0);
}

template <class Condition> static void wait_until(Condition reached) {
    for (int status; !reached(); usleep(5000))
        if (pid_t ended = waitpid(-1, &status, WNOHANG); ended > 0)
            FAIL("worker %d ended by itself with %#x", ended, status);
}

static void kill_and_replace(int index, Random &random) {
    // Mostly the victim first has to finish a round, so that the kill does not hide a hang.
    const long rounds = board->seats[index].rounds;
    if (random() % 4) wait_until([&] { return board->seats[index].rounds > rounds; });
    usleep(random() % 50'000);
    int status;
    kill(workers[index], SIGKILL);
    waitpid(workers[index], &status, 0);
    if (status != SIGKILL) FAIL("worker %d ended by itself with %#x", workers[index], status);
    for (Seat &seat : board->seats)
        if (seat.offer.user == workers[index]) seat.offer.unlock();
    start_worker(index, random());
}

int main(int argc, char **argv) {
    if (argc != 4) FAIL("usage: soak SECONDS LARGEST_BLOCK_MIB SEED");
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(atoi(argv[1]));
    Random random(atol(argv[3]));
    board = (Board *)mmap(0, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (board == MAP_FAILED) FAIL("cannot map the board");
    board->largest_block = atoi(argv[2]) * MiB;

    for (int index = 0; index < PROCESSES; index++) start_worker(index, random());
    wait_until([] { return board->seats[0].rounds > 0; });
    dprintf(STDOUT_FILENO, "started\n");

    long kills = 0;
    for (long rounds = 0;
         rounds < LEAST_ROUNDS || kills < LEAST_KILLS || std::chrono::steady_clock::now() < end;
         kills++) {
        kill_and_replace(1 + random() % (PROCESSES - 1), random);
        wait_until([&] { return board->seats[0].rounds > rounds; });
        rounds = board->seats[0].rounds;
    }
    board->stopping = true;
    for (Seat &seat : board->seats) wait_until([&] { return seat.resting.load(); });
    dprintf(STDOUT_FILENO, "resting kills=%ld checked=%ld refused=%ld imported=%ld forked=%ld\n",
            kills, board->checked.load(), board->refused.load(), board->imported.load(),
            board->forked.load());

    getchar();
    for (Seat &seat : board->seats) seat.resting = false;
    for (int status; wait(&status) > 0;)
        if (status) FAIL("a worker ended with %#x on its way out", status);
}
