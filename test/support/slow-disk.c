/*
 * A slow disk for any program that is started with LD_PRELOAD. While the file that $SLOW_DISK names exists, each call
 * that waits for the disk takes as many milliseconds longer as that file says, and adds a dot to it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static void delay(void) {
  const char *path = getenv("SLOW_DISK");
  int file = path ? open(path, O_RDWR | O_APPEND | O_CLOEXEC) : -1;
  if (file < 0) return;
  char text[16] = {0};
  long ms = read(file, text, sizeof text - 1) > 0 ? atol(text) : 0;
  if (ms > 0) syscall(SYS_write, file, ".", 1);
  close(file);
  struct timespec left = {ms / 1000, ms % 1000 * 1000000};
  while (nanosleep(&left, &left) < 0 && errno == EINTR) continue;
}

/* O_SYNC includes the bit of O_DSYNC. */
static int writes_through(int fd) {
  int flags = fcntl(fd, F_GETFL);
  return flags >= 0 && (flags & O_DSYNC);
}

#define SLOWED(type, name, condition, parameters, arguments) \
  type name parameters {                                     \
    static type(*real) parameters;                           \
    int before = errno;                                      \
    if (!real) real = dlsym(RTLD_NEXT, #name);               \
    if (condition) delay();                                  \
    errno = before;                                          \
    return real arguments;                                   \
  }

SLOWED(int, fsync, 1, (int fd), (fd))
SLOWED(int, fdatasync, 1, (int fd), (fd))
SLOWED(ssize_t, write, writes_through(fd), (int fd, const void *bytes, size_t size), (fd, bytes, size))
SLOWED(ssize_t, pwrite, writes_through(fd), (int fd, const void *bytes, size_t size, off_t at), (fd, bytes, size, at))
SLOWED(ssize_t, pwrite64, writes_through(fd), (int fd, const void *bytes, size_t size, off64_t at), (fd, bytes, size, at))
SLOWED(ssize_t, writev, writes_through(fd), (int fd, const struct iovec *parts, int count), (fd, parts, count))
SLOWED(ssize_t, pwritev, writes_through(fd), (int fd, const struct iovec *parts, int count, off_t at), (fd, parts, count, at))
SLOWED(ssize_t, pwritev64, writes_through(fd), (int fd, const struct iovec *parts, int count, off64_t at), (fd, parts, count, at))
