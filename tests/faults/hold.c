// hold PID: keeps a process from ending, even on SIGKILL, as a driver call that never returns does.
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <unistd.h>

int main(int count, char **words) {
    if (count != 2 || ptrace(PTRACE_SEIZE, atoi(words[1]), 0, PTRACE_O_TRACEEXIT)) return perror("hold"), 1;
    fputs("held\n", stderr);
    return pause();
}
