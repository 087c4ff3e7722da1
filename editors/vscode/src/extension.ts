// Registers with VS Code. The debug adapter is gdb itself, as `fun-gdb` starts it.

import * as vscode from "vscode";
import { Commands } from "./commands";
import { Configurations, HASKELL, pickProcess } from "./configurations";
import { Hovers, InlineValues } from "./values";

export function activate(context: vscode.ExtensionContext): void {
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("fun-gdb", { createDebugAdapterDescriptor }),
    vscode.debug.registerDebugConfigurationProvider("fun-gdb", new Configurations()),
    vscode.commands.registerCommand("fun-gdb.pickProcess", pickProcess),
    vscode.languages.registerEvaluatableExpressionProvider(HASKELL, new Hovers()),
    vscode.languages.registerInlineValuesProvider(HASKELL, new InlineValues()),
  );
}

function createDebugAdapterDescriptor(session: vscode.DebugSession): vscode.DebugAdapterExecutable {
  if (session.configuration.request === "launch" && !session.configuration.program) {
    // The compiler's output goes there, and VS Code would open it only after the build.
    void vscode.commands.executeCommand("workbench.panel.repl.view.focus", { preserveFocus: true });
  }
  const commands = new Commands(session.workspaceFolder);
  const options = { env: commands.environment() };
  return new vscode.DebugAdapterExecutable(commands.path("fun-gdb"), ["-q", "--interpreter=dap"], options);
}
