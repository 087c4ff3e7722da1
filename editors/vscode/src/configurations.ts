// Completes a configuration, or makes one for F5 where there is no launch.json.

import * as path from "node:path";
import * as vscode from "vscode";
import { Commands } from "./commands";

export const HASKELL = ["haskell", "literate haskell"];
const HASKELL_FILE = /\.l?hs$/;

interface Configuration extends vscode.DebugConfiguration {
  target?: string;
  call?: string;
  program?: string;
  cwd?: string;
  console?: string;
  internalConsoleOptions?: string;
}

interface Process {
  pid: number;
  language: string;
  command: string[];
}

export class Configurations implements vscode.DebugConfigurationProvider {
  /** Returning undefined ends the attempt, and null opens launch.json too. */
  async resolveDebugConfiguration(
    folder: vscode.WorkspaceFolder | undefined,
    given: Configuration,
  ): Promise<Configuration | null | undefined> {
    if (!(await new Commands(folder).check())) {
      return undefined;
    }
    if (given.request) {
      return given;
    }
    const document = vscode.window.activeTextEditor?.document;
    if (!document || document.isUntitled || !HASKELL.includes(document.languageId)) {
      return null;
    }
    const file = document.uri.fsPath;
    return { ...given, type: "fun-gdb", request: "launch", name: path.basename(file), target: "${file}" };
  }

  async resolveDebugConfigurationWithSubstitutedVariables(
    folder: vscode.WorkspaceFolder | undefined,
    given: Configuration,
  ): Promise<Configuration | undefined> {
    const file = given.target && HASKELL_FILE.test(given.target) ? given.target : undefined;
    const cwd = given.cwd ?? folder?.uri.fsPath ?? (file && path.dirname(file));
    if (given.request !== "launch") {
      return { ...given, cwd };
    }
    const launch: Configuration = { console: "integratedTerminal", ...given, cwd };
    if (launch.console === "integratedTerminal") {
      launch.internalConsoleOptions ??= "neverOpen"; // It would cover the program's terminal.
    }
    if (given.program || given.call || (given.target && !file)) {
      return launch;
    }
    const targets = await targetsIn(folder, cwd, file);
    if (targets.length < 2) {
      return { ...launch, target: file ?? "" };
    }
    const target = await vscode.window.showQuickPick(targets, { placeHolder: "The target to debug" });
    if (target === undefined) {
      return undefined;
    }
    // A target is looked for from `cwd`, and the file's project may lie deeper in the workspace.
    if (file && !given.cwd && !(await targetsIn(folder, cwd)).includes(target)) {
      return { ...launch, target, cwd: path.dirname(path.resolve(cwd ?? "", file)) };
    }
    return { ...launch, target };
  }
}

/** Returns none if the listing fails. So will the build, whose output says why. */
async function targetsIn(folder: vscode.WorkspaceFolder | undefined, cwd?: string, file?: string) {
  const words = file ? ["--list", path.resolve(cwd ?? "", file)] : ["--list"];
  const { output, failure } = await new Commands(folder).run("fun-debug", words, cwd);
  return failure ? [] : output.split("\n").filter(Boolean);
}

export async function pickProcess(): Promise<string | undefined> {
  const commands = new Commands(vscode.workspace.workspaceFolders?.[0]);
  const { output, failure } = await commands.run("fun-inspect", ["editor", "processes"]);
  const processes = failure ? [] : (JSON.parse(output) as Process[]);
  if (processes.length === 0) {
    const message = "There is no Haskell or Standard ML process to attach to.";
    void vscode.window.showErrorMessage(message, { modal: true, detail: failure });
    return undefined;
  }
  const items = processes.map(({ pid, language, command }) => ({
    label: withoutIcons(path.basename(command[0] ?? "")),
    description: `${String(pid)}, ${language}`,
    detail: withoutIcons(command.join(" ")),
    pid,
  }));
  const options = { placeHolder: "The process to attach to", matchOnDescription: true, matchOnDetail: true };
  return (await vscode.window.showQuickPick(items, options))?.pid.toString();
}

function withoutIcons(text: string): string {
  return text.replace(/\$\([\w~-]+\)/g, "\\$&");
}
