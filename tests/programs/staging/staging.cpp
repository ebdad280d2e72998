// The driver's rules for large pageable copies. Reads the names of scenarios from stdin, and
// answers each with `ok` and the bytes of all copies so far that staging could have made.
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <future>
#include <iostream>
#include <map>
#include <thread>

#include "buffers.h"

static CUcontext context;
static const Form plain{Style::directed, false, false}, async{Style::directed, true, false};

static void one() {
    Buffers buffers(6 * MiB);
    for (bool upload : {true, false}) buffers.check_random_copy(plain, upload, 4 * MiB);
}

// Prints the status of an upload that may fail.
static void upload() {
    Buffers buffers(4 * MiB);
    std::cout << plain.run(buffers.whole(plain, true)) << ' ';
}

static void shapes() {
    Buffers buffers(7 * MiB);
    for (const Form &form : all_forms())
        for (bool upload : {true, false}) buffers.check_random_copy(form, upload, 5 * MiB);
}

// Copies that are larger than the ring.
static void large() {
    Buffers buffers(50 * MiB);
    for (const Form &form : {plain, Form{Style::rows, true, true}})
        for (bool upload : {true, false}) buffers.check_random_copy(form, upload, 48 * MiB);
}

// Uploads so long that each kind of store is tried, given twelve threads.
static void long_uploads() {
    Buffers buffers(352 * MiB);
    for (int count = 0; count < 2; count++) buffers.check_random_copy(plain, true, 350 * MiB);
}

static void threads() {
    std::vector<std::thread> all;
    for (unsigned seed = 10; seed < 15; seed++)
        all.emplace_back([seed] {
            CHECK(cuCtxSetCurrent(context));
            Buffers buffers(8 * MiB, seed);
            const std::vector<Form> forms = all_forms();
            for (int count = 0; count < 6; count++)
                buffers.check_random_copy(forms[buffers.random() % forms.size()], count % 2, 6 * MiB);
        });
    for (std::thread &thread : all) thread.join();
}

// A copy follows a late memset on its own stream, and between the legacy and a blocking stream.
static void order() {
    Buffers buffers(4 * MiB);
    CUstream blocking;
    CHECK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    unsigned char value = 0;
    const auto follows = [&](const Form &form, CUstream given, CUstream earlier) {
        for (bool upload : {true, false}) {
            buffers.fill(buffers.size);
            CHECK(cuLaunchHostFunc(earlier, [](void *) { usleep(10000); }, nullptr));
            CHECK(cuMemsetD8Async(buffers.device, ++value, buffers.size, earlier));
            CHECK(form.run(buffers.whole(form, upload), given));
            stageable += buffers.size;
            if (upload) buffers.expected = buffers.host;
            else std::memset(buffers.expected.data(), value, buffers.size);
            REQUIRE(buffers.host == buffers.expected);
            CHECK(cuCtxSynchronize());
            REQUIRE(buffers.device_is_expected(buffers.size));
        }
    };
    for (const Form &form : all_forms()) {
        follows(form, nullptr, form.per_thread ? CU_STREAM_PER_THREAD : blocking);
        if (form.async) follows(form, buffers.stream, buffers.stream);
    }
    follows(async, blocking, CU_STREAM_LEGACY);
    CHECK(cuStreamDestroy(blocking));
}

// Calls that the driver lets return while a stream is held up. One that waited would never end.
static void independence() {
    Buffers buffers(4 * MiB);
    CUstream held;
    CHECK(cuStreamCreate(&held, CU_STREAM_DEFAULT));
    std::promise<void> gate;
    std::future<void> opened = gate.get_future();
    CHECK(cuLaunchHostFunc(held, [](void *opened) { static_cast<std::future<void> *>(opened)->wait(); }, &opened));
    for (const Form &form : all_forms())
        for (bool upload : {true, false})
            if (form.async || form.per_thread) {
                CHECK(form.run(buffers.whole(form, upload), form.per_thread ? nullptr : buffers.stream));
                stageable += buffers.size;
            }
    CHECK(async.run({true, buffers.host.data(), buffers.device, 2 * MiB}, held));
    gate.set_value();
    CHECK(cuStreamSynchronize(held));
    CHECK(cuStreamDestroy(held));
}

// Prints the error of each bad copy, none of which may change a byte.
static void errors() {
    Buffers buffers(8 * MiB);
    buffers.fill(buffers.size);
    std::memcpy(buffers.expected.data(), buffers.pinned, buffers.size);
    const std::vector<char> host_before = buffers.host;
    CUdeviceptr ordered;
    CHECK(cuMemAllocAsync(&ordered, 6 * MiB, nullptr));
    const auto refused = [](CUresult code) {
        REQUIRE(code != CUDA_SUCCESS);
        std::cout << code << ' ';
    };
    for (const Form &form : all_forms())
        for (bool upload : {true, false}) {
            Copy past_the_end = buffers.whole(form, upload), too_small = past_the_end, narrow = past_the_end;
            past_the_end.device += 512;
            refused(form.run(past_the_end));
            too_small.device = ordered;
            refused(form.run(too_small));
            narrow.host_pitch--;
            if (form.has_rows()) refused(form.run(narrow));
        }
    CHECK(cuCtxSetCurrent(nullptr));
    refused(plain.run(buffers.whole(plain, true)));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemFreeAsync(ordered, nullptr));
    REQUIRE(buffers.host == host_before && buffers.device_is_expected(buffers.size));
}

// Copies that are the driver's: small, pinned, registered, managed and captured.
static void others() {
    Buffers buffers(4 * MiB);
    char *host = buffers.host.data();
    CUdeviceptr managed;
    CHECK(cuMemAllocManaged(&managed, buffers.size, CU_MEM_ATTACH_GLOBAL));
    for (bool upload : {true, false}) {
        CHECK(plain.run({upload, host, buffers.device, MiB}));
        CHECK(plain.run({upload, buffers.pinned, buffers.device, buffers.size}));
        CHECK(plain.run({upload, host, managed, buffers.size}));
        CHECK(plain.run({upload, reinterpret_cast<char *>(managed), buffers.device, buffers.size}));
        CHECK(cuMemHostRegister(host, buffers.size, 0));
        CHECK(plain.run({upload, host, buffers.device, buffers.size}));
        CHECK(cuMemHostUnregister(host));
    }
    CHECK(cuMemFree(managed));

    CUgraph graph;
    buffers.fill(buffers.size);
    std::memcpy(buffers.expected.data(), buffers.pinned, buffers.size);
    CHECK(cuStreamBeginCapture(buffers.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(async.run(buffers.whole(async, true), buffers.stream));
    CHECK(cuStreamEndCapture(buffers.stream, &graph));
    CHECK(cuGraphDestroy(graph));
    REQUIRE(buffers.device_is_expected(buffers.size));
}

static void capture_elsewhere() {
    Buffers captured(MiB), buffers(4 * MiB);
    CUgraph graph;
    CHECK(cuStreamBeginCapture(captured.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    std::thread([&] {
        CHECK(cuCtxSetCurrent(context));
        for (bool upload : {true, false}) CHECK(async.run(buffers.whole(async, upload), buffers.stream));
    }).join();
    stageable += 2 * buffers.size;
    CHECK(cuStreamEndCapture(captured.stream, &graph));
    CHECK(cuGraphDestroy(graph));
}

// A download into pages that the program's own handler makes writable, as a collector would.
static void protected_pages() {
    Buffers buffers(8 * MiB);
    buffers.fill(buffers.size);
    struct sigaction unprotect = {}, before;
    unprotect.sa_flags = SA_SIGINFO;
    unprotect.sa_sigaction = [](int, siginfo_t *fault, void *) {
        mprotect(reinterpret_cast<void *>(size_t(fault->si_addr) & -4096), 4096, PROT_READ | PROT_WRITE);
    };
    sigaction(SIGSEGV, &unprotect, &before);
    char *pages = static_cast<char *>(mmap(nullptr, buffers.size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(plain.run({false, pages, buffers.device, buffers.size}));
    stageable += buffers.size;
    sigaction(SIGSEGV, &before, nullptr);
    REQUIRE(std::memcmp(pages, buffers.pinned, buffers.size) == 0);
    munmap(pages, buffers.size);
}

// Children fork off while another thread copies. CUDA does not work in them, but must not hang.
static void forks() {
    Buffers buffers(4 * MiB);
    std::thread copying([] {
        CHECK(cuCtxSetCurrent(context));
        for (int count = 0; count < 3; count++) one();
    });
    for (int count = 0; count < 8; count++) {
        const pid_t child = fork();
        if (child == 0) {
            cuMemcpyHtoD(buffers.device, buffers.host.data(), buffers.size);
            _exit(0);
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
        usleep(3000);
    }
    copying.join();
}

static void reset() {
    CHECK(cuDevicePrimaryCtxReset(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
}

// The ring comes from a context that then ends.
static void other_context() {
    CUcontext other;
    CHECK(cuCtxCreate(&other, nullptr, 0, 0));
    one();
    CHECK(cuCtxSetCurrent(context));
    one();
    CHECK(cuCtxDestroy(other));
    one();
}

static void pin_64mib() {
    void *pinned;
    CHECK(cuMemAllocHost(&pinned, 64 * MiB));
}

int main() {
    const std::map<std::string, void (*)()> scenarios = {
        {"one", one},
        {"upload", upload},
        {"shapes", shapes},
        {"large", large},
        {"long-uploads", long_uploads},
        {"threads", threads},
        {"order", order},
        {"independence", independence},
        {"errors", errors},
        {"others", others},
        {"capture-elsewhere", capture_elsewhere},
        {"protected-pages", protected_pages},
        {"forks", forks},
        {"reset", reset},
        {"other-context", other_context},
        {"pin-64mib", pin_64mib},
    };
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    for (std::string name; std::getline(std::cin, name);) {
        scenarios.at(name)();
        std::cout << "ok " << stageable << std::endl;
    }
}
