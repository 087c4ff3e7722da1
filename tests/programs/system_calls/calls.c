/* Each wait prints its name, and `ok` if it came out as it does when nobody looks. */
#define _GNU_SOURCE
#include <alloca.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 1 << 20, PIECE = 1 << 14 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void on_signal(int number) {}

void handle_signal(void) {
  struct sigaction action = {.sa_handler = on_signal};
  sigaction(SIGUSR1, &action, NULL);
}

static int with_timeout(int socket, int milliseconds) {
  struct timeval limit = {milliseconds / 1000, milliseconds % 1000 * 1000};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  return socket;
}

static int receive(int socket, int size) {
  char *buffer = alloca(size); /* So only the frame pointer tells where this frame ends. */
  return recv(socket, buffer, 1, 0); // @recv
}

/* Makes a call that can only time out. Returns whether its result says so. */
static int times_out(const char *name, int milliseconds) {
  struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  int ends[2];
  char byte;
  if (!strcmp(name, "recv") || !strcmp(name, "read")) {
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    with_timeout(ends[0], milliseconds);
  }
  if (!strcmp(name, "recv")) return receive(ends[0], 100) < 0 && errno == EAGAIN;
  if (!strcmp(name, "read")) return read(ends[0], &byte, 1) < 0 && errno == EAGAIN;
  if (!strcmp(name, "accept")) {
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr unnamed = {AF_UNIX};
    bind(listener, &unnamed, sizeof(sa_family_t));
    listen(listener, 1);
    return accept(with_timeout(listener, milliseconds), NULL, NULL) < 0 && errno == EAGAIN;
  }
  if (!strcmp(name, "epoll_wait")) {
    struct epoll_event event;
    return epoll_wait(epoll_create1(0), &event, 1, milliseconds) == 0; // @epoll
  }
  if (!strcmp(name, "semtimedop")) {
    int set = semget(IPC_PRIVATE, 1, 0600);
    int is_late = semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &limit) < 0 && errno == EAGAIN;
    semctl(set, 0, IPC_RMID);
    return is_late;
  }
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  return sigtimedwait(&set, NULL, &limit) < 0 && errno == EAGAIN;
}

struct partner { int descriptor, is_reader; };

/* The other end of a transfer, which takes it in small pieces. */
static void *dawdle(void *argument) {
  struct partner *partner = argument;
  static char piece[PIECE];
  for (;; usleep(200)) {
    if (partner->is_reader) read(partner->descriptor, piece, PIECE);
    else write(partner->descriptor, piece, PIECE);
  }
}

static int transfers_whole(const char *name, int milliseconds) {
  int ends[2], is_write = !strcmp(name, "write");
  char *block = calloc(BLOCK, 1);
  struct partner *partner = malloc(sizeof *partner);
  pthread_t thread;
  if (is_write) pipe(ends);
  else socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  *partner = (struct partner){ends[0], is_write};
  pthread_create(&thread, NULL, dawdle, partner);
  for (double end = now() + milliseconds; now() < end;)
    if ((is_write ? write(ends[1], block, BLOCK) : recv(ends[1], block, BLOCK, MSG_WAITALL)) < BLOCK)
      return 0;
  return 1;
}

/* Waits with no timeout, until there is input. */
static int waits_for_input(void) {
  struct epoll_event event = {EPOLLIN};
  int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  return epoll_wait(poller, &event, 1, -1) == 1;
}

/* Waits with no timeout, for a semaphore that is raised when there is input. */
static void *raise_on_input(void *set) {
  poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, -1);
  semctl(*(int *)set, 0, SETVAL, 1);
  return NULL;
}

static int waits_for_semaphore(void) {
  int set = semget(IPC_PRIVATE, 1, 0600);
  pthread_t thread;
  pthread_create(&thread, NULL, raise_on_input, &set);
  int is_raised = semop(set, &(struct sembuf){0, -1, 0}, 1) == 0;
  semctl(set, 0, IPC_RMID);
  return is_raised;
}

void wait_in(const char *name, int milliseconds) {
  double start = now();
  int is_right;
  if (!strcmp(name, "input")) is_right = waits_for_input();
  else if (!strcmp(name, "semop")) is_right = waits_for_semaphore();
  else if (!strcmp(name, "write") || !strcmp(name, "waitall"))
    is_right = transfers_whole(name, milliseconds);
  else /* The kernel's timers may be a tick early. */
    is_right = times_out(name, milliseconds) && now() - start > milliseconds - 20;
  printf("%s %s %.0f\n", name, is_right ? "ok" : errno == EINTR ? "EINTR" : "wrong", now() - start);
  fflush(stdout);
}
