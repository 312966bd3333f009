/** What surrounds every view: the menu, the moment, and the state of the connection. */
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";

import { newestCommit } from "../data/commits";
import { outage } from "../data/connection";
import { asOf } from "../data/moment";
import { hasRole, login } from "../data/rights";
import { count } from "../format";
import { href, hrefWith, navigate, route } from "../router";
import { Overlays } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { Empty, Heading, Problem } from "../ui/parts";
import { VIEWS } from "../views";

function Menu(): JSX.Element {
  return (
    <nav class="menu" aria-label="Views">
      {VIEWS.filter(({ role }) => hasRole(role)).map(({ name, title, icon, hasPast }) => (
        <a href={href(name, [], hasPast ? {} : { asOf: undefined })}
          aria-current={name === route.value.view ? "page" : undefined}><Icon name={icon} />{title}</a>
      ))}
    </nav>
  );
}

function Status(): JSX.Element {
  const [commit, who] = [newestCommit.value, login.value];
  return (
    <div class="status">
      <span id="status" class={outage.value === undefined ? "up" : "down"}>
        {outage.value !== undefined ? "Disconnected" : commit === undefined ? "Connecting" : `Commit ${count(commit)}`}
      </span>
      {who && <span>{who.user ?? "No login"} · {who.role}</span>}
    </div>
  );
}

/** A view that fails leaves the rest of the page working. */
function Boundary({ children }: { children: ComponentChildren }): JSX.Element {
  const [error, reset] = useErrorBoundary() as [Error | undefined, () => void];
  const address = route.value;
  useEffect(() => { if (error !== undefined) reset(); }, [address]);
  return error === undefined ? <>{children}</> : <><Heading title="This view failed" /><Problem error={error} /></>;
}

function CurrentView(): JSX.Element | null {
  const view = VIEWS.find(({ name }) => name === route.value.view);
  const lacksMoment = view?.hasPast === false && asOf.value !== undefined;
  useEffect(() => { if (lacksMoment) navigate(hrefWith({ asOf: undefined }), { replace: true }); }, [lacksMoment]);
  if (view === undefined) return <Heading title="There is no such view" />;
  if (login.value === undefined || lacksMoment) return null;
  if (hasRole(view.role)) return <Boundary key={view.name}><view.Component /></Boundary>;
  return <><Heading title={view.title} /><Empty>This view needs the role {view.role}.</Empty></>;
}

export function Frame(): JSX.Element {
  const main = useRef<HTMLElement>(null);
  return (
    <>
      <header class="side">
        <button class="skip" onClick={() => main.current?.focus()}>Skip to the view</button>
        <a class="brand" href={href("objects")}><img src="/icon.svg" alt="" width="24" height="24" />SlotDB</a>
        <Menu />
        <Status />
      </header>
      <main ref={main} tabIndex={-1}><CurrentView /></main>
      <Overlays />
    </>
  );
}
