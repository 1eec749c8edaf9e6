// The packer that a process without a launcher starts for itself.

#include "tracer/read/packer.h"
#include "analyzers/cli/cli.h"
#include "analyzers/cli/program.h"
#include "analyzers/compact/compact.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

int command_packer(int argc, char **argv) {
    // It must hold none of the program's pipes, sockets or devices, nor its directory.
    closefrom(0);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        open("/dev/null", O_RDWR);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGXFSZ, SIG_IGN);
    if (argc != 2 || chdir("/") != 0)
        return EXIT_USAGE;
    prepare_for_reading();
    packer_attend(argv[1], compact_packs);
    return 0;
}
