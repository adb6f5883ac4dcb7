const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("horus").get("command"), args: ["lsp"] };
  client = new LanguageClient("horus", "Horus rules", server, { documentSelector: [{ language: "horus" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
