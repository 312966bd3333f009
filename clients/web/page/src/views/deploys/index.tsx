/** A file's dry run, and then its deploy. */
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { SlotDBError } from "slotdb/errors";

import { CodeEditor, type Finding } from "../../code/editor";
import { useRested } from "../../data/costly";
import { useClasses } from "../../data/schema";
import { count } from "../../format";
import { href } from "../../router";
import { Icon } from "../../ui/icon";
import { Await, Card, Empty, Heading, Problem, useAction } from "../../ui/parts";
import { Commits, loadCommits } from "../history/commits";
import { Migration } from "../tables/migration";
import { draft, lastRun, mayDeploy, openFile, start, type Run } from "./deployment";
import { ReportView } from "./report";
import "./deploys.css";

function findingsOf(run: Run | undefined): Finding[] {
  if (run?.file !== draft.value || !(run.error instanceof SlotDBError)) return [];
  const frame = run.error.details.stack?.find(({ label }) => label === run.file.name);
  return frame === undefined
    ? []
    : [{ line: frame.line, column: frame.column, message: run.error.message, severity: "error" }];
}

function Verdict({ run }: { run: Run }): JSX.Element {
  const { file, isDry, stop, progress, report, error } = run;
  if (stop !== undefined) {
    return (
      <div class="notice accent migration">
        <span>
          {isDry ? "Trying" : "Deploying"} {file.name}
          {progress ? `: ${count(progress.done)} of ${count(progress.total)} rows checked` : "…"}
        </span>
        <progress aria-label="Progress" {...(progress && { value: progress.done, max: progress.total })} />
        <button onClick={stop}>Stop</button>
      </div>
    );
  }
  if (report?.refusals.length) {
    return (
      <div class="notice bad">
        <Icon name="warning" />
        <div class="stack failures">
          <b>
            {file.name} {isDry ? "would be" : "was"} refused.
          </b>
          {report.refusals.map((text) => (
            <span>
              {text[0].toUpperCase()}
              {text.slice(1)}.
            </span>
          ))}
        </div>
      </div>
    );
  }
  if (error !== undefined) {
    const line = findingsOf(run).at(0)?.line;
    const wasPart = error instanceof SlotDBError && error.details.committed === true;
    return (
      <>
        <Problem error={error} />
        {line && (
          <p class="quiet">
            At line {line} of {file.name}.
          </p>
        )}
        {wasPart && <p class="notice warn">The file had waited, so its earlier parts are stored.</p>}
      </>
    );
  }
  if (isDry && file !== draft.value) return <p class="notice warn">The file has changed since this dry run.</p>;
  return (
    <p class="notice good">
      <Icon name="check" />
      {isDry ? `${file.name} can be deployed. Nothing is stored yet.` : `${file.name} is deployed.`}
    </p>
  );
}

function Recent(): JSX.Element {
  const loaded = useRested((signal) => loadCommits(undefined, { label: "exec ", limit: 5 }, signal), []);
  return (
    <Card
      title="Recent files"
      actions={
        <a class="button plain" href={href("history", [], { label: "exec" })}>
          All
        </a>
      }
    >
      <Await loaded={loaded}>
        {({ rows }) => (rows.length === 0 ? <Empty>History has no file that was run.</Empty> : <Commits rows={rows} />)}
      </Await>
    </Card>
  );
}

export function DeploysView(): JSX.Element {
  const [file, run, opening] = [draft.value, lastRun.value, useAction()];
  const chooser = useRef<HTMLInputElement>(null);
  const take = (files: FileList | null | undefined): void => {
    const chosen = files?.item(0);
    if (chosen) opening.run(() => openFile(chosen).then(() => start(true)));
  };
  const isBusy = run?.stop !== undefined;
  return (
    <>
      <Heading title="Deploys" detail="Try a file on every row first, and then run it.">
        <button aria-disabled={isBusy || file.text.trim() === ""} onClick={() => void start(true)}>
          <Icon name="play" />
          Dry run
        </button>
        <button
          class="primary"
          aria-disabled={!mayDeploy()}
          title={mayDeploy() ? undefined : "The file must pass a dry run first."}
          onClick={() => void start(false)}
        >
          <Icon name="deploy" />
          Deploy
        </button>
      </Heading>
      <div class="deploy">
        <div
          class="stack"
          onDragOver={(event) => {
            event.preventDefault();
          }}
          onDropCapture={(event) => {
            if (!event.dataTransfer?.files.length) return;
            event.preventDefault();
            event.stopPropagation();
            take(event.dataTransfer.files);
          }}
        >
          <section class="card deploy-file">
            <div class="card-head">
              <input
                aria-label="The file's name"
                value={file.name}
                spellcheck={false}
                onInput={(event) => {
                  draft.value = { ...file, name: event.currentTarget.value };
                }}
              />
              <input
                ref={chooser}
                type="file"
                hidden
                onChange={(event) => {
                  take(event.currentTarget.files);
                  event.currentTarget.value = ""; // so that the same file can be chosen again after an edit
                }}
              />
              <button onClick={() => chooser.current?.click()}>Choose a file…</button>
            </div>
            <Problem error={opening.error} />
            <CodeEditor
              label="The file to deploy"
              text={file.text}
              findings={findingsOf(run)}
              onSubmit={() => void start(true)}
              onChange={(text) => {
                if (text !== draft.value.text.replace(/\r\n?/g, "\n")) draft.value = { ...draft.value, text };
              }}
            />
          </section>
        </div>
        <div class="stack">
          <div class="stack" role="status" id="verdict">
            {run ? (
              <Verdict run={run} />
            ) : (
              <p class="notice">
                Choose a file, drop one on the editor, or write one. Its dry run shows here what it would change.
              </p>
            )}
          </div>
          {useClasses().value?.map((cls) => (
            <Migration key={cls.name} cls={cls} />
          ))}
          {run?.report && <ReportView report={run.report} />}
          {run?.output && (
            <Card title="Output">
              <pre class="body deploy-output">{run.output}</pre>
            </Card>
          )}
          <Recent />
        </div>
      </div>
    </>
  );
}
