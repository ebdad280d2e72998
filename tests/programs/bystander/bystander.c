// A forking server that uses no GPU. It prints everything about itself that a preload could change.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static int print_if_driver(struct dl_phdr_info *library, size_t size, void *unused) {
    const char *name = basename(library->dlpi_name);
    if (strstr(name, "cuda") || strstr(name, "nvidia") || strstr(name, "libze")) puts(name);
    return 0;
}

static void describe(const char *who) {
    mode_t mask = umask(0);
    umask(mask);
    printf("%s: threads %d, files %d, umask %o\n", who, entries("/proc/self/task"),
           entries("/proc/self/fd"), mask);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL)
            printf("signal %d %s\n", number, action.sa_handler == SIG_IGN ? "ignored" : "handled");
        if (sigismember(&blocked, number) == 1) printf("signal %d blocked\n", number);
    }
    dl_iterate_phdr(print_if_driver, NULL);
    fflush(stdout);
}

static void serve_requests(void) {
    for (char request = 'a'; request < 'd'; request++) {
        int ends[2], status;
        char byte = 0;
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        if (fork() == 0) {
            describe("child");
            _exit(read(ends[1], &byte, 1) != 1 || write(ends[1], &byte, 1) != 1);
        }
        int echoed = write(ends[0], &request, 1) == 1 && read(ends[0], &byte, 1) == 1;
        wait(&status);
        printf("echoed %d, %c, status %d\n", echoed, byte, status);
        fflush(stdout);
        close(ends[0]);
        close(ends[1]);
    }
}

static void look_up(const char *label, void *handle, const char *name) {
    errno = EDOM;
    void *symbol = dlsym(handle, name);
    int after = errno;
    // The message begins with the name of whichever object searched last.
    const char *error = dlerror();
    printf("%s in %s: %s, errno %d, %s", name, label, symbol ? "found" : "absent", after,
           error ? strstr(error, ": ") + 2 : "no error");
    printf(", then %s\n", dlerror() ? "another" : "none");
}

// The arguments are further names to look up.
int main(int argc, char **argv) {
    int initial = errno;
    printf("errno %d, %s\n", initial, dlerror() ? "a pending error" : "no pending error");
    describe("server");

    void *maths = dlopen("libm.so.6", RTLD_NOW), *program = dlopen(NULL, RTLD_NOW);
    for (int index = 1; index < argc; index++) {
        look_up("libm", maths, argv[index]);
        look_up("the program", program, argv[index]);
        look_up("RTLD_DEFAULT", RTLD_DEFAULT, argv[index]);
        look_up("RTLD_NEXT", RTLD_NEXT, argv[index]);
    }
    dlsym(maths, "cuMemAlloc_v2");
    dlsym(maths, "cos");
    printf("a success after a failure leaves %s\n", dlerror() ? "an error" : "no error");
    fflush(stdout);

    serve_requests();
    describe("server");
}
