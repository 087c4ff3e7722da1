#include <arpa/inet.h>
#include <fcntl.h>

/* Returns one end of a connection on loopback, and stores the port of the other. */
int connected(int *port) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), own = socket(AF_INET, SOCK_STREAM, 0);
  bind(listener, (void *)&address, size);
  listen(listener, 1);
  getsockname(listener, (void *)&address, &size);
  connect(own, (void *)&address, size);
  *port = ntohs(address.sin_port);
  return own;
}
