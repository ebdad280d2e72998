// Prints what a program can observe of the driver's memory calls.
//
//   transcript            every topic, each in a process of its own
//   transcript TOPIC      one topic
#include "transcript.h"
#include <stdarg.h>
#include <sys/wait.h>

static const struct {
    const char *name;
    void (*run)(void);
} topics[] = {
    {"attributes", attributes}, {"calls", calls},     {"errors", errors}, {"bounds", bounds},
    {"pitches", pitches},       {"pairs", pairs},     {"vmm", vmm},       {"pools", pools},
    {"ipc", ipc},               {"capture", capture}, {"waits", waits},   {"contexts", contexts},
    {"fault", fault},
};

static const char *topic;
static char subject[128];

void about(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s | %s | ", topic, subject);
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    va_end(arguments);
}

CUresult show(const char *call, CUresult result) {
    say("%s = %d", call, result);
    return result;
}

void must(const char *call, CUresult result) {
    if (result == CUDA_SUCCESS) return;
    say("cannot go on: %s = %d", call, result);
    exit(1);
}

CUcontext start(void) {
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    return context;
}

void on_another_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument)) abort();
    pthread_join(thread, NULL);
}

// The topics run side by side, because most of their time goes into making a context.
static int run_all(void) {
    FILE *outputs[COUNT(topics)];
    pid_t children[COUNT(topics)];
    int failed = 0;
    for (size_t i = 0; i < COUNT(topics); i++) {
        if (!(outputs[i] = tmpfile()) || (children[i] = fork()) < 0) abort();
        if (children[i] == 0) {
            dup2(fileno(outputs[i]), STDOUT_FILENO);
            execl("/proc/self/exe", "transcript", topics[i].name, NULL);
            _exit(127);
        }
    }
    for (size_t i = 0; i < COUNT(topics); i++) {
        int status;
        waitpid(children[i], &status, 0);
        rewind(outputs[i]);
        for (int c; (c = getc(outputs[i])) != EOF;) putchar(c);
        if (status) printf("%s | ended with wait status %d\n", topics[i].name, status);
        fflush(stdout);
        failed |= status != 0;
    }
    return failed;
}

int main(int argc, char **argv) {
    if (argc == 1) return run_all();
    topic = argv[1];
    if (!strcmp(topic, "importer")) {
        topic = "ipc";
        importer();
        return 0;
    }
    for (size_t i = 0; i < COUNT(topics); i++) {
        if (strcmp(topic, topics[i].name)) continue;
        topics[i].run();
        return 0;
    }
    fprintf(stderr, "transcript: no topic is called %s. Choose from:", topic);
    for (size_t i = 0; i < COUNT(topics); i++) fprintf(stderr, " %s", topics[i].name);
    fputc('\n', stderr);
    return 2;
}
