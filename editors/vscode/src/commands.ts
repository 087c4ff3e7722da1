// Finds and runs fun-gdb's commands, which hold all the knowledge of gdb and of projects.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

type Command = "fun-gdb" | "fun-debug" | "fun-inspect";

export interface Outcome {
  output: string;
  /** Why the command failed, in one line. */
  failure?: string;
  isMissing: boolean;
}

export class Commands {
  constructor(private readonly folder: vscode.WorkspaceFolder | undefined) {}

  private setting(name: string): string {
    const value = vscode.workspace.getConfiguration("fun-gdb", this.folder).get(name, "");
    const expanded = value.replace(/^~(?=\/)/, homedir);
    return expanded.includes("/") ? path.resolve(this.folder?.uri.fsPath ?? "", expanded) : expanded;
  }

  path(command: Command): string {
    const launcher = this.setting("path") || "fun-gdb";
    return command === "fun-gdb" ? launcher : path.join(path.dirname(launcher), command);
  }

  /** Returns what to add to the environment of each command. */
  environment(): Record<string, string> {
    const gdb = this.setting("gdbPath");
    return gdb ? { GDB: gdb } : {};
  }

  run(command: Command, words: string[], cwd?: string): Promise<Outcome> {
    const env = { ...process.env, ...this.environment() };
    return new Promise((resolve) => {
      execFile(this.path(command), words, { cwd, env }, (error, output, errors) => {
        const lastLine = errors.trim().split("\n").at(-1)?.replace(`${command}: `, "");
        const failure = error ? lastLine || error.message : undefined;
        resolve({ output, failure, isMissing: error?.code === "ENOENT" });
      });
    });
  }

  /** Returns whether a session can start. If not, the user has been told why. */
  async check(): Promise<boolean> {
    const { failure, isMissing } = await this.run("fun-inspect", ["editor", "check"]);
    if (isMissing) {
      void offerSetting(
        "fun-gdb is not installed, or is not on PATH.",
        'Run "pipx install ." in a clone of fun-gdb, or give its path in the setting fun-gdb.path.',
        "fun-gdb.path",
      );
    } else if (failure) {
      const advice = `${failure}\n\nGive its path in the setting fun-gdb.gdbPath.`;
      void offerSetting("fun-gdb needs another gdb.", advice, "fun-gdb.gdbPath");
    }
    return !failure;
  }
}

async function offerSetting(message: string, detail: string, setting: string): Promise<void> {
  // A dialog's detail is plain text. A notification would make links of a path's brackets.
  if (await vscode.window.showErrorMessage(message, { modal: true, detail }, "Open Settings")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", setting);
  }
}
