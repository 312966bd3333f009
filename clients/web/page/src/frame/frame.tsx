/** What surrounds every view: the menu, the moment, and the state of the connection. */
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";

import { newestCommit } from "../data/commits";
import { outage } from "../data/connection";
import { asOf, commandMoment, momentError } from "../data/moment";
import { hasRole, login, loginError } from "../data/rights";
import { href, hrefWith, route } from "../router";
import { Overlays } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { Empty, Heading, Problem } from "../ui/parts";
import { VIEWS } from "../views";
import { GoBox } from "./go";
import { MomentButton, PastBanner } from "./moment";

function Menu(): JSX.Element {
  const offered = VIEWS.filter(
    ({ name, role, hasPast }) =>
      hasRole(role) && (commandMoment.value === undefined || (hasPast && name !== "history")),
  );
  return (
    <nav class="menu" aria-label="Views">
      {offered.map(({ name, title, icon }) => (
        <a href={href(name)} aria-current={name === route.value.view ? "page" : undefined}>
          <Icon name={icon} />
          {title}
        </a>
      ))}
    </nav>
  );
}

function Status(): JSX.Element {
  const [commit, who] = [newestCommit.value, login.value];
  const state = commit !== undefined ? `Commit ${commit}` : who ? "Connected" : "Connecting";
  return (
    <div class="status">
      <span id="status" class={outage.value === undefined ? "up" : "down"}>
        {outage.value !== undefined ? "Disconnected" : state}
      </span>
      {who && (
        <span>
          {who.user ?? "No login"} · {who.role}
        </span>
      )}
    </div>
  );
}

/** A view that fails leaves the rest of the page working. */
function Boundary({ children }: { children: ComponentChildren }): JSX.Element {
  const [error, reset] = useErrorBoundary() as [Error | undefined, () => void];
  const address = route.value;
  useEffect(() => {
    if (error !== undefined) reset();
  }, [address]);
  return error === undefined ? (
    <>{children}</>
  ) : (
    <>
      <Heading title="This view failed" />
      <Problem error={error} />
    </>
  );
}

function CurrentView(): JSX.Element | null {
  const view = VIEWS.find(({ name }) => name === route.value.view);
  if (view === undefined) return <Heading title="There is no such view" />;
  if (login.value === undefined) return <Problem error={loginError.value} />;
  if (momentError.value !== undefined)
    return (
      <>
        <Heading title="The address names no moment" />
        <Problem error={momentError.value} />
      </>
    );
  if (!view.hasPast && asOf.value !== undefined)
    return (
      <>
        <Heading title={view.title} />
        <Empty>
          This view can show only the present.{" "}
          {commandMoment.value === undefined && <a href={hrefWith({ asOf: undefined })}>Leave the past, and show it</a>}
        </Empty>
      </>
    );
  if (hasRole(view.role))
    return (
      <Boundary key={view.name}>
        <view.Component />
      </Boundary>
    );
  return (
    <>
      <Heading title={view.title} />
      <Empty>This view needs the role {view.role}.</Empty>
    </>
  );
}

function Outage({ reason }: { reason: string }): JSX.Element {
  return (
    <div class="banner outage" role="alert" title={reason}>
      <Icon name="warning" />
      <span>
        <b>The connection is lost.</b> What you see may be out of date. The page keeps trying. If you have started the
        inspector again, open the address that it printed.
      </span>
    </div>
  );
}

export function Frame(): JSX.Element {
  const main = useRef<HTMLElement>(null);
  const page = [route.value.view, ...route.value.path].join("/");
  useEffect(() => {
    scrollTo(0, 0);
    // The link that was followed is gone, and the focus with it.
    if (document.activeElement === document.body && login.value !== undefined)
      main.current?.focus({ preventScroll: true });
  }, [page]);
  return (
    <>
      <header class="side">
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to the view
        </button>
        <a class="brand" href={href("objects")}>
          <img src="/icon.svg" alt="" width="24" height="24" />
          SlotDB
        </a>
        {hasRole("read") && <GoBox />}
        <Menu />
        {hasRole("read") && commandMoment.value === undefined && <MomentButton />}
        <Status />
      </header>
      <div class={asOf.value === undefined ? "content" : "content in-past"}>
        <div class="banners">
          {outage.value !== undefined && <Outage reason={outage.value} />}
          {asOf.value !== undefined && <PastBanner moment={asOf.value} />}
        </div>
        <main ref={main} tabIndex={-1}>
          <CurrentView />
        </main>
      </div>
      <Overlays />
    </>
  );
}
