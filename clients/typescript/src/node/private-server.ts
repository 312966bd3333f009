/** A server of one's own, for tests and scripts. */
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { Is, check, checkOptions, takes } from "../arguments.js";
import { connect, type Database } from "../database.js";
import { ConnectionFailed } from "../errors.js";
import type { Options } from "../settings.js";
import type { Dynamic } from "../types.js";

const KEPT_LOG_CHARACTERS = 4096;

/** Runs `slotdb-server` until `close` or the end of this process, on a socket that only this user can reach. */
export class PrivateServer {
  readonly address: string;
  #child: ChildProcess | undefined;
  readonly #terminate = (): void => { this.#child?.kill(); };

  private constructor(readonly directory: string, private readonly scratch: string,
    private readonly flags: readonly string[]) {
    this.address = `unix:${join(scratch, "socket")}`;
  }

  /** Without a `directory` the data is temporary. `flags` are options of the server, such as `--test-clock`. */
  @takes(2)
  static async start(directory?: string, flags: readonly string[] = []): Promise<PrivateServer> {
    check("the flags of a server", flags, Is.array);
    const scratch = await mkdtemp(join(tmpdir(), "slotdb-"));
    const server = new PrivateServer(resolve(directory ?? join(scratch, "data")), scratch, flags);
    process.on("exit", server.#terminate);
    try {
      await server.#start();
    } catch (error) {
      await server.close();
      throw error;
    }
    return server;
  }

  @takes(1)
  connect<Root = Dynamic>(options?: Options): Promise<Database<Root>> {
    return connect(this.address, options);
  }

  /** Stops the server, with `crash` by SIGKILL, and starts it at the same address. */
  @takes(1)
  async restart(options: { crash?: boolean } = {}): Promise<void> {
    const { crash } = checkOptions("restart", options, { crash: Is.boolean });
    await this.#stop(crash ? "SIGKILL" : "SIGTERM");
    await this.#start();
  }

  async close(): Promise<void> {
    await this.#stop("SIGTERM");
    process.off("exit", this.#terminate);
    await rm(this.scratch, { recursive: true, force: true });
  }

  #start(): Promise<void> {
    const { SLOTDB_SERVER = "" } = process.env;
    const child = this.#child = spawn(SLOTDB_SERVER || "slotdb-server",
      ["--data", this.directory, "--listen", this.address, ...this.flags], { stdio: ["ignore", "pipe", "pipe"] });
    let log = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => { log = (log + text).slice(-KEPT_LOG_CHARACTERS); });
    return new Promise((ready, fail) => {
      child.stdout.once("data", () => { ready(); });
      child.once("close", () => { fail(new ConnectionFailed(`slotdb-server did not start: ${log.trim()}`)); });
      child.once("error", ({ message }) => {
        fail(new ConnectionFailed(`${message}; put slotdb-server on PATH, or set SLOTDB_SERVER to its path`));
      });
    });
  }

  async #stop(signal: NodeJS.Signals): Promise<void> {
    if (this.#child?.kill(signal)) await once(this.#child, "exit");
  }
}
