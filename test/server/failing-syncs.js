import fs from "node:fs";

/**
 * While `isBroken` says so, whatever makes bytes durable fails: an fdatasync, and a write to a descriptor that was
 * opened with O_DSYNC. Other writes succeed, so a server that made nothing durable would go on. Returns the undo.
 */
export function failSyncs(isBroken) {
  const { open, writev, fdatasync } = fs;
  const hasDsync = new Map();
  const failure = () => new Error("EIO: i/o error, fdatasync");
  fs.open = (path, flags, ...rest) => {
    const done = rest.pop();
    open(path, flags, ...rest, (error, fd) => {
      hasDsync.set(fd, (flags & fs.constants.O_DSYNC) !== 0);
      done(error, fd);
    });
  };
  fs.writev = (fd, ...rest) => {
    const done = rest.pop();
    writev(fd, ...rest, (error, count) => done(hasDsync.get(fd) && isBroken() ? failure() : error, count));
  };
  fs.fdatasync = (fd, done) => (isBroken() ? void setImmediate(done, failure()) : fdatasync(fd, done));
  return () => Object.assign(fs, { open, writev, fdatasync });
}
