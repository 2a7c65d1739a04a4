// Preloaded into a process: the Nth write, sync or rename under a folder fails, or ends the process.
// arm(folder, n, kill) starts the count, and calls() says how far it got.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char folder[4096];
static int count, failing, killing;

void arm(const char *path, int n, int kill_instead) {
    snprintf(folder, sizeof folder, "%s", path);
    count = 0, failing = n, killing = kill_instead;
}

int calls(void) { return count; }

static int fails_at(const char *path, int error) {
    if (!folder[0] || strncmp(path, folder, strlen(folder)) || ++count != failing) return 0;
    if (killing) raise(SIGKILL);
    errno = error;
    return 1;
}

static int fails(int fd, int error) {
    char link[64], path[4096] = {0};
    if (!folder[0]) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && fails_at(path, error);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

ssize_t write(int fd, const void *data, size_t size) { return fails(fd, ENOSPC) ? -1 : REAL(write)(fd, data, size); }
ssize_t pwrite(int fd, const void *data, size_t size, off_t at) {
    return fails(fd, ENOSPC) ? -1 : REAL(pwrite)(fd, data, size, at);
}
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at) {
    return fails(fd, ENOSPC) ? -1 : REAL(pwrite64)(fd, data, size, at);
}
int fsync(int fd) { return fails(fd, EIO) ? -1 : REAL(fsync)(fd); }
int fdatasync(int fd) { return fails(fd, EIO) ? -1 : REAL(fdatasync)(fd); }
int rename(const char *from, const char *to) { return fails_at(to, EIO) ? -1 : REAL(rename)(from, to); }
